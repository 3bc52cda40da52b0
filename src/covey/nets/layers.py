"""Layers that take any batch shape, so that a whole rollout goes through one matrix product.

Weights are drawn with NumPy: JAX would spend seconds compiling a program that runs once.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.random import Generator

Hidden = Float[Array, "*batch width"]
Sequences = Float[Array, "time *batch width"]
First = Bool[Array, " time *batch"]  # whether each input is the first of an episode
SHAPES_ONLY = np.random.default_rng(0)  # with this generator no weights are drawn, for `jax.eval_shape`


def orthogonal(rng: Generator, rows: int, columns: int, gain: float) -> Float[Array, "rows columns"]:
    if rng is SHAPES_ONLY:
        return jnp.zeros((rows, columns))
    q, r = np.linalg.qr(rng.normal(size=(max(rows, columns), min(rows, columns))))
    q *= gain * np.sign(r.diagonal())
    return jax.device_put(np.ascontiguousarray(q if rows > columns else q.T, float))


def zeros(*shape: int) -> Float[Array, "..."]:
    return jax.device_put(np.zeros(shape))


def product(x: Float[Array, "*batch inputs"], weight: Float[Array, "inputs outputs"]) -> Float[Array, "*batch outputs"]:
    return (x.reshape(-1, len(weight)) @ weight).reshape(*x.shape[:-1], -1)


class Dense(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, rng: Generator, inputs: int, outputs: int, gain: float = 2**0.5) -> None:
        self.weight = orthogonal(rng, inputs, outputs, gain)
        self.bias = zeros(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return product(x, self.weight) + self.bias


class LayerNorm(eqx.Module):
    gain: Float[Array, " width"]  # the scale minus 1, so that it starts at 0
    bias: Float[Array, " width"]

    def __init__(self, width: int) -> None:
        self.gain, self.bias = zeros(width), zeros(width)

    def __call__(self, x: Hidden) -> Hidden:
        x -= x.mean(axis=-1, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6) * (1 + self.gain) + self.bias


class DenseBlock(eqx.Module):
    """Dense layers of the given sizes, each followed by a layer norm if asked for, and a ReLU."""

    layers: list[Dense]
    norms: list[LayerNorm | None]

    def __init__(self, rng: Generator, sizes: Sequence[int], layer_norm: bool = False, gain: float = 2**0.5) -> None:
        self.layers = [Dense(rng, *size, gain) for size in pairwise(sizes)]
        self.norms = [LayerNorm(size) if layer_norm else None for size in sizes[1:]]

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = jax.nn.relu(norm(layer(x)) if norm else layer(x))
        return x


class Head(eqx.Module):
    """`depth` hidden layers, then a linear output."""

    hidden: DenseBlock
    output: Dense

    def __init__(self, rng: Generator, width: int, depth: int, outputs: int, gain: float) -> None:
        self.hidden = DenseBlock(rng, [width] * (depth + 1))
        self.output = Dense(rng, width, outputs, gain)

    def __call__(self, x: Hidden) -> Float[Array, "*batch outputs"]:
        return self.output(self.hidden(x))


def scan_cell(cell: Callable[[Hidden, Any], Hidden], hidden: Hidden, xs: Any, first: First) -> Sequences:
    """Return a recurrent cell's state after each input. The state is cleared before an episode's `first` input."""

    def step(hidden: Hidden, row: tuple[Any, Array]) -> tuple[Hidden, Hidden]:
        x, first = row
        hidden = cell(jnp.where(first[..., None], 0, hidden), x)
        return hidden, hidden

    return jax.lax.scan(step, hidden, (xs, first))[1]


class GRU(eqx.Module):
    """A GRU with separate matrices for each gate, because XLA does not vectorise slices of one product on a CPU."""

    from_input: list[Dense]  # for the reset gate, the keep gate and the candidate
    from_hidden: list[Float[Array, "width width"]]
    candidate_bias: Float[Array, " width"]

    def __init__(self, rng: Generator, width: int) -> None:
        self.from_input = [Dense(rng, width, width, gain=1.0) for _ in range(3)]
        self.from_hidden = [orthogonal(rng, width, width, gain=1.0) for _ in range(3)]
        self.candidate_bias = zeros(width)

    def __call__(self, hidden: Hidden, x: Hidden) -> Hidden:
        return self._update(hidden, [layer(x) for layer in self.from_input])

    def unroll(self, hidden: Hidden, xs: Sequences, first: First) -> Sequences:
        # The inputs' projections do not depend on the state, so they stay out of the loop.
        return scan_cell(self._update, hidden, [layer(xs) for layer in self.from_input], first)

    def _update(self, hidden: Hidden, projected: list[Hidden]) -> Hidden:
        own = [product(hidden, weight) for weight in self.from_hidden]
        reset, keep = jax.nn.sigmoid(projected[0] + own[0]), jax.nn.sigmoid(projected[1] + own[1])
        candidate = jnp.tanh(projected[2] + reset * (own[2] + self.candidate_bias))
        return candidate + keep * (hidden - candidate)


class MinGRU(eqx.Module):
    """The minimal GRU (Feng et al., 2024). Its gate and candidate do not read the state, so it has a third of a GRU's
    weights, and only element-wise work is left in the loop over time.
    """

    keep: Dense
    candidate: Dense

    def __init__(self, rng: Generator, width: int) -> None:
        self.keep, self.candidate = Dense(rng, width, width, gain=1.0), Dense(rng, width, width, gain=1.0)

    def __call__(self, hidden: Hidden, x: Hidden) -> Hidden:
        return self._update(hidden, (self.keep(x), self.candidate(x)))

    def unroll(self, hidden: Hidden, xs: Sequences, first: First) -> Sequences:
        return scan_cell(self._update, hidden, (self.keep(xs), self.candidate(xs)), first)

    def _update(self, hidden: Hidden, projected: tuple[Hidden, Hidden]) -> Hidden:
        keep, candidate = projected
        return candidate + jax.nn.sigmoid(keep) * (hidden - candidate)
