"""The graph network's first stage: a robot's team-mates, pooled into one vector whatever their order and number."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator

from covey.nets.layers import Dense

HEADS = 4


class Attention(eqx.Module):
    """Graph attention as in GATv2 (Brody et al., 2022): a layer that sees both ends of an edge gives its weight."""

    from_own: Dense
    from_mate: Dense
    weigh: Dense

    def __init__(self, rng: Generator, own: int, row: int, width: int) -> None:
        width = HEADS * math.ceil(width / HEADS)
        self.from_own, self.from_mate = Dense(rng, own, width, gain=1.0), Dense(rng, row, width)
        self.weigh = Dense(rng, width, HEADS, gain=1.0)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The sizes of a robot's own inputs, of a team-mate's row, and of the pooled vector."""
        return self.from_own.weight.shape[-2], self.from_mate.weight.shape[-2], self.from_mate.weight.shape[-1]

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch own+width"]:
        """`inputs` has a robot's own features, then a row for each team-mate that begins with whether it is heard."""
        (own_size, row, width), batch = self.sizes, inputs.shape[:-1]
        own, pooled = inputs[..., :own_size], jnp.zeros((*batch, width))
        if inputs.shape[-1] > own_size:
            rows = inputs[..., own_size:].reshape(*batch, -1, row)
            edges = jax.nn.relu(self.from_own(own)[..., None, :] + self.from_mate(rows))
            logits = jnp.where(rows[..., :1] > 0, self.weigh(edges), -jnp.inf)
            # A head may also attend to nobody, with a logit of 0. So the softmax is defined when nobody is heard.
            peak = jax.lax.stop_gradient(logits.max(axis=-2, keepdims=True, initial=0))
            weights = jnp.exp(logits - peak)
            weights /= weights.sum(axis=-2, keepdims=True) + jnp.exp(-peak)
            pooled = (jnp.repeat(weights, width // HEADS, axis=-1) * edges).sum(axis=-2)
        return jnp.concatenate([own, pooled], axis=-1)
