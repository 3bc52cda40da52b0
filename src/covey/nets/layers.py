"""Layers that take any batch shape, so that a whole rollout goes through one matrix product."""

from collections.abc import Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Hidden = Float[Array, "*batch width"]


class Dense(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, key: PRNGKeyArray, inputs: int, outputs: int, gain: float = 2**0.5) -> None:
        self.weight = jax.nn.initializers.orthogonal(gain)(key, (inputs, outputs))
        self.bias = jnp.zeros(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return x @ self.weight + self.bias


class Stack(eqx.Module):
    """Dense layers of the given sizes, each followed by a ReLU."""

    layers: list[Dense]

    def __init__(self, key: PRNGKeyArray, sizes: Sequence[int]) -> None:
        self.layers = [Dense(jax.random.fold_in(key, index), *size) for index, size in enumerate(pairwise(sizes))]

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer in self.layers:
            x = jax.nn.relu(layer(x))
        return x


class Head(eqx.Module):
    """`depth` hidden layers, then a linear output."""

    hidden: Stack
    output: Dense

    def __init__(self, key: PRNGKeyArray, width: int, depth: int, outputs: int, gain: float) -> None:
        hidden_key, output_key = jax.random.split(key)
        self.hidden = Stack(hidden_key, [width] * (depth + 1))
        self.output = Dense(output_key, width, outputs, gain)

    def __call__(self, x: Hidden) -> Float[Array, "*batch outputs"]:
        return self.output(self.hidden(x))


class GRU(eqx.Module):
    from_input: Dense
    from_hidden: Float[Array, "width gates"]
    candidate_bias: Float[Array, " width"]

    def __init__(self, key: PRNGKeyArray, width: int) -> None:
        input_key, hidden_key = jax.random.split(key)
        self.from_input = Dense(input_key, width, 3 * width, gain=3**0.5)
        self.from_hidden = jax.nn.initializers.orthogonal(3**0.5)(hidden_key, (width, 3 * width))
        self.candidate_bias = jnp.zeros(width)

    def __call__(self, hidden: Hidden, x: Hidden) -> Hidden:
        return self._update(hidden, self.from_input(x))

    def unroll(
        self, hidden: Hidden, xs: Float[Array, "time *batch width"], first: Bool[Array, "time *batch"]
    ) -> Float[Array, "time *batch width"]:
        """The state after each input. It is cleared before an input that is the `first` of an episode."""

        def step(hidden: Hidden, row: tuple[Array, Array]) -> tuple[Hidden, Hidden]:
            driven, first = row
            hidden = self._update(jnp.where(first[..., None], 0, hidden), driven)
            return hidden, hidden

        return jax.lax.scan(step, hidden, (self.from_input(xs), first))[1]

    def _update(self, hidden: Hidden, driven: Float[Array, "*batch gates"]) -> Hidden:
        input_reset, input_keep, input_candidate = jnp.split(driven, 3, axis=-1)
        own_reset, own_keep, own_candidate = jnp.split(hidden @ self.from_hidden, 3, axis=-1)
        reset, keep = jax.nn.sigmoid(input_reset + own_reset), jax.nn.sigmoid(input_keep + own_keep)
        candidate = jnp.tanh(input_candidate + reset * (own_candidate + self.candidate_bias))
        return candidate + keep * (hidden - candidate)
