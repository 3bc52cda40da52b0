"""Advantages, lambda-returns, and the running scale of returns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from covey.algorithms.rollout import Active, PerStep, Transition
from covey.tasks.task import MAX_HORIZON

STATS_DECAY = 0.95
BOUND_MARGIN = 0.1  # so that the ordinary errors of a value near its bound are not clipped on one side only


def advantages(steps: Transition, gamma: float, lam: float) -> PerStep:
    """Return generalised advantage estimates, `[time, envs, robots]`.

    The estimate bootstraps at a time limit but not at a terminal state, and never looks into the next episode.
    """
    terminated, truncated = steps.terminated[..., None], steps.truncated[..., None]
    td_error = steps.reward + gamma * jnp.where(terminated, 0, steps.next_value) - steps.value
    return _discounted_sums(td_error, jnp.where(terminated | truncated, 0, gamma * lam))


def bounded_next_values(steps: Transition, gamma: float) -> PerStep:
    """The next values, with those at a time limit clipped to what the rollout's rewards could add up to.

    A critic is never trained on the states after a time limit. In short episodes its errors there are most of the
    return, so they widen the scale of returns, which widens the errors, until they overflow.
    """
    reward, horizon = steps.reward, 1 / max(1 - gamma, 1 / MAX_HORIZON)
    low, high = horizon * reward.min(initial=0), horizon * reward.max(initial=0)
    margin = BOUND_MARGIN * (high - low)
    bounded = jnp.clip(steps.next_value, low - margin, high + margin)
    return jnp.where(steps.truncated[..., None], bounded, steps.next_value)


def q_returns(
    reward: Float[Array, "time envs *robots"],
    next_value: Float[Array, "time envs *robots"],
    terminated: Bool[Array, "time envs"],
    truncated: Bool[Array, "time envs"],
    gamma: float,
    lam: float,
) -> Float[Array, "time envs *robots"]:
    """Return Peng's Q(lambda) targets, which exploratory actions do not cut short.

    `reward` and `next_value` are `[time, envs]` for a team or `[time, envs, robots]` for each robot, and the result has
    the same shape. With `lam=0` it is the one-step target.
    """
    terminated, truncated = (jnp.expand_dims(x, range(2, reward.ndim)) for x in (terminated, truncated))
    mix = jnp.where((terminated | truncated).at[-1].set(True), 0, lam)
    return _discounted_sums(reward + gamma * (1 - mix) * jnp.where(terminated, 0, next_value), gamma * mix)


def active_mask(values: Float[Array, "time envs *robots"], active: Active) -> Active:
    """Return the `where` mask for a mean of these values: `active` if they are per robot, and None if per team."""
    return active if active is not None and values.shape == active.shape else None


def _discounted_sums(terms: Float[Array, "time ..."], discounts: Float[Array, "time ..."]) -> Float[Array, "time ..."]:
    def back(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        total = row[0] + row[1] * later
        return total, total

    return jax.lax.scan(back, jnp.zeros_like(terms[0]), (terms, discounts), reverse=True)[1]


class RunningMeanStd(NamedTuple):
    """The running mean and spread of returns. A critic works in these units, so any size of reward will do."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    weight: Float[Array, ""]

    @classmethod
    def start(cls) -> "RunningMeanStd":
        return cls(jnp.zeros(()), jnp.ones(()), jnp.zeros(()))

    @property
    def std(self) -> Float[Array, ""]:
        return jnp.sqrt(self.variance + 1e-4)

    @property
    def rms(self) -> Float[Array, ""]:
        """The root mean square, which is the unit for a learner that may scale its rewards but not shift them."""
        return jnp.hypot(self.mean, self.std)

    def including(self, returns: Float[Array, "..."], where: Active = None) -> "RunningMeanStd":
        weight = STATS_DECAY * self.weight + 1
        mean = self.mean + (returns.mean(where=where) - self.mean) / weight
        variance = ((returns - mean) ** 2).mean(where=where)
        return RunningMeanStd(mean, self.variance + (variance - self.variance) / weight, weight)
