"""What a learner should have expected."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from covey.learn.rollout import EachDecision, Experience

SCALE_MEMORY = 0.95


def advantages(experience: Experience, gamma: float, lam: float) -> EachDecision:
    """Generalised advantage estimates. A time limit bootstraps, a true ending does not, and neither is looked past."""
    terminated, truncated = experience.terminated[..., None], experience.truncated[..., None]
    surprise = experience.reward + gamma * jnp.where(terminated, 0, experience.next_value) - experience.value
    carried = jnp.where(terminated | truncated, 0, gamma * lam)

    def back(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = row[0] + row[1] * later
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(surprise[0]), (surprise, carried), reverse=True)[1]


class Scale(NamedTuple):
    """The running mean and spread of returns. A critic works in these units, so any size of reward will do."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    weight: Float[Array, ""]

    @classmethod
    def start(cls) -> "Scale":
        return cls(jnp.zeros(()), jnp.ones(()), jnp.zeros(()))

    @property
    def spread(self) -> Float[Array, ""]:
        return jnp.sqrt(self.variance + 1e-4)

    def including(self, returns: EachDecision) -> "Scale":
        weight = SCALE_MEMORY * self.weight + 1
        mean = self.mean + (returns.mean() - self.mean) / weight
        return Scale(mean, self.variance + (((returns - mean) ** 2).mean() - self.variance) / weight, weight)
