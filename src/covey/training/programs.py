"""Training's two programs, which run on every shard and for every seed: the start, and one update."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Lowered
from jaxtyping import Array, Int

from covey import compiler
from covey.algorithms.algorithm import Algorithm, Diagnostics, Scalar
from covey.algorithms.rollout import EpisodeStats
from covey.sim.world import World
from covey.training import kernel, match, reproducible
from covey.training.match import TrainState
from covey.training.rewriting import traced_with
from covey.training.shards import SHARED, SPLIT

TRAINING_STREAM = 0  # evaluation draws from another, so it never meets a training episode's key
PLACES = TrainState(SHARED, SHARED, SHARED, runner=SPLIT, keys=SPLIT, replay=SPLIT, pools=SHARED)


@dataclass(frozen=True)
class Programs:
    """It is a static argument of both, so JAX traces and compiles them once for all the runs of a process."""

    algo: Algorithm
    world: World
    mesh: Mesh
    several_seeds: bool  # which then are the first axis of every array

    def start(self, params: Any, pools: Any, seeds: Int[np.ndarray, "*seeds"]) -> Lowered:
        """It maps these arguments to the first `TrainState`. It runs once, so it is not optimised."""
        return _jit(Programs._start, optimisation_level=0, out_shardings=self._shardings).lower(
            self, params, pools, seeds
        )

    def update(self, states: TrainState) -> Lowered:
        """It maps the states and the remaining share of training to the next states, statistics and diagnostics.

        The states are donated, so that a replay buffer is written in place.
        """
        shardings = {"in_shardings": (self._shardings, None), "out_shardings": (self._shardings, None, None)}
        return _jit(Programs._update, donate_argnums=1, **shardings).lower(self, states, np.float32(1))

    @property
    def _shardings(self) -> TrainState:
        return TrainState(*(NamedSharding(self.mesh, PartitionSpec(*[None] * self.several_seeds, *x)) for x in PLACES))

    def _start(self, *arguments: Any) -> TrainState:
        def start(params: Any, pools: Any, seed: Int[Array, ""]) -> TrainState:
            keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), TRAINING_STREAM), self.algo.shards)
            return self._sharded(match.start, (SPLIT, SHARED, SHARED), PLACES)(keys, params, pools)

        return self._for_each_seed(start, 0, *arguments)

    def _update(self, states: TrainState, remaining: Scalar) -> tuple[TrainState, EpisodeStats, Diagnostics]:
        update = self._sharded(match.update, (PLACES, SHARED), (PLACES, SHARED, SHARED))
        return self._for_each_seed(update, (0, None), states, remaining)

    def _sharded(self, function: Callable, taken: Any, given: Any) -> Callable:
        function = partial(function, self.algo)
        return jax.shard_map(function, mesh=self.mesh, in_specs=taken, out_specs=given, check_vma=False)

    def _for_each_seed(self, function: Callable, axes: Any, *arguments: Any) -> Any:
        return traced_with(self._native, jax.vmap(function, axes) if self.several_seeds else function, *arguments)[0]()

    def _native(self, equation: JaxprEqn) -> Callable | None:
        replacement = kernel.native_random(equation)
        return replacement if replacement and kernel.usable(self.world) else None


def _jit(method: Callable, **options: Any) -> Any:
    return compiler.jit(method, on_cpu=reproducible.XLA_OPTIONS, static_argnums=0, **options)
