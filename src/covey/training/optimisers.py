"""The optimisers that `algo.optimiser` names. Each gives a step, which the trainer scales by the learning rate."""

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from covey.algorithms.algorithm import Algorithm
from covey.training.kernel import Stack, newton_schulz

MUON_LEAST_SIDE = 16  # narrower matrices, such as a head's last, go to Adam with the biases
MUON_RMS = 0.2  # of a step. It is about Adam's, so that one learning rate serves both (Liu et al., 2025)
MUON_MOMENTUM = 0.9
MUON_STEPS = 5


def optimiser(algo: Algorithm, native: bool = False) -> optax.GradientTransformation:
    clip, adam = optax.clip_by_global_norm(algo.max_grad_norm), optax.scale_by_adam(eps=1e-5)
    # Flattened, all the weights take one pass instead of several each, which also compiles faster.
    if algo.optimiser == "muon":
        return optax.chain(
            optax.flatten(clip), optax.partition({True: _muon(native), False: optax.flatten(adam)}, _matrices)
        )
    return optax.flatten(optax.chain(clip, adam if algo.optimiser == "adam" else optax.scale_by_radam()))


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda x: x.ndim >= 2 and min(x.shape[-2:]) >= MUON_LEAST_SIDE, params)


def _muon(native: bool) -> optax.GradientTransformation:
    """Matrices of one shape are stacked, so that they share each of the orthogonalisation's many small operations."""
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    muon = optax.contrib.scale_by_muon(
        ns_steps=0 if native else MUON_STEPS,
        beta=MUON_MOMENTUM,
        weight_dimension_numbers=lambda stacks: jax.tree.map(lambda _: axes, stacks),
    )

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, optax.OptState]:
        stacks: Any
        stacks, state = muon.update(_stacked(updates), state)
        stacks = [newton_schulz(x, state.ns_coeffs, MUON_STEPS) for x in stacks] if native else stacks
        return _unstacked([MUON_RMS * max(x.shape[1:]) ** 0.5 * x for x in stacks], updates), state

    return optax.GradientTransformation(lambda params: muon.init(_stacked(params)), update)


def _stacked(tree: Any) -> list[Stack]:
    by_shape = defaultdict(list)
    for leaf in jax.tree.leaves(tree):
        by_shape[leaf.shape[-2:]].append(leaf.reshape(-1, *leaf.shape[-2:]))
    return [jnp.concatenate(same) for same in by_shape.values()]


def _unstacked(stacks: list[Stack], like: Any) -> Any:
    left = {stack.shape[1:]: stack for stack in stacks}

    def take(leaf: Array) -> Array:
        own, left[leaf.shape[-2:]] = jnp.split(left[leaf.shape[-2:]], [np.prod(leaf.shape[:-2], dtype=int)])
        return own.reshape(leaf.shape)

    return jax.tree.map(take, like)
