"""CASH's decoder, whose first layer is generated afresh for each robot at each time step."""

import equinox as eqx
import jax
from jaxtyping import Array, Float
from numpy.random import Generator

from covey.nets.layers import Dense, DenseBlock, Head, Hidden

GAIN = 0.2


class Hypernetwork(Head):
    def __init__(self, rng: Generator, sizes: list[int], outputs: int, layer_norm: bool, gain: float) -> None:
        self.hidden = DenseBlock(rng, sizes, layer_norm, GAIN)
        self.output = Dense(rng, sizes[-1], outputs, gain)


class AdaptiveDecoder(eqx.Module):
    weights: Hypernetwork
    biases: Hypernetwork
    rest: Head | None  # the ordinary layers after the generated one

    def __init__(
        self, rng: Generator, sizes: list[int], layer_norm: bool, width: int, depth: int, actions: int
    ) -> None:
        """`sizes` are the hypernetworks' inputs and hidden layers. `depth` counts the decoder's hidden layers."""
        outputs = width if depth else actions
        self.weights = Hypernetwork(rng, sizes, outputs * width, layer_norm, GAIN)
        # Only the output layer starts at 0. With every layer at 0, no gradient would ever reach any of them.
        self.biases = Hypernetwork(rng, sizes, outputs, layer_norm, gain=0.0)
        self.rest = Head(rng, width, depth - 1, actions, gain=0.01) if depth else None

    def generate(
        self, inputs: Float[Array, "*batch inputs"]
    ) -> tuple[Float[Array, "*batch outputs width"], Float[Array, "*batch outputs"]]:
        bias = self.biases(inputs)
        return self.weights(inputs).reshape(*bias.shape, -1), bias

    def __call__(self, embedding: Hidden, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch actions"]:
        weight, bias = self.generate(inputs)
        output = (weight * embedding[..., None, :]).sum(axis=-1) + bias
        return self.rest(jax.nn.relu(output)) if self.rest else output
