"""How a network's outputs (`scores`) become actions: a choice among moves, or a Gaussian over two numbers."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.env import Env

Scores = Float[Array, "*batch scores"]
PerAction = Float[Array, "*batch"]
Choice = Int[Array, "*batch"]
Pair = Float[Array, "*batch 2"]

MASKED = -1e9  # the output for a masked action. It is finite, so that multiplying it by 0 gives 0.
MAX_MEAN = 1.5  # beyond 1, so that most draws can be at full speed
STD_RANGE = (0.05, 1.25)
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(8)  # Gauss-Hermite quadrature, good to 0.001 nats here
EDGE = 1 - 1e-6  # an action of 1 would unsquash to infinity


@dataclass(frozen=True)
class Categorical:
    scores: int

    @property
    def size(self) -> int:
        """The length of an action's noise, and of its encoding."""
        return self.scores

    def noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
        return jax.random.gumbel(key, (math.prod(shape),)).reshape(shape)  # XLA is slow along a short last axis

    def sample(self, scores: Scores, noise: Float[Array, "*batch size"]) -> Choice:
        return (scores + noise).argmax(axis=-1)

    def mode(self, scores: Scores) -> Choice:
        """The greedy action. It is invalid if a score is NaN or every action is masked, so the robot stands still."""
        invalid = jnp.isnan(scores).any(axis=-1) | (scores == MASKED).all(axis=-1)
        return jnp.where(invalid, -1, scores.argmax(axis=-1))

    def log_prob(self, scores: Scores, actions: Choice) -> PerAction:
        return (jax.nn.log_softmax(scores) * jax.nn.one_hot(actions, self.scores)).sum(axis=-1)

    def entropy(self, scores: Scores) -> PerAction:
        log_probs = jax.nn.log_softmax(scores)
        return -(jnp.exp(log_probs) * log_probs).sum(axis=-1)

    def no_action(self, batch: tuple[int, ...]) -> Choice:
        """The placeholder for the previous action at the start of an episode."""
        return jnp.full(batch, -1, jnp.int32)

    def taken(self, actions: Choice) -> Choice:
        """The action as the environment executes it."""
        return actions.astype(jnp.int32)

    def encode(self, last: Choice) -> tuple[Bool[Array, "*batch 1"], Float[Array, "*batch size"]]:
        """Return whether the previous action is the placeholder, and its encoding as features."""
        return last[..., None] < 0, jax.nn.one_hot(last, self.scores)


@dataclass(frozen=True)
class Gaussian:
    """The scores are two means and two spreads, so a robot can explore less when it parks than when it travels."""

    scores, size = 4, 2

    def noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
        return jax.random.normal(key, (math.prod(shape),)).reshape(shape)

    def sample(self, scores: Scores, noise: Pair) -> Pair:
        """A sample is not clipped, so that its density is the Gaussian's."""
        mean, std = self._gaussian(scores)
        return mean + std * noise

    def mode(self, scores: Scores) -> Pair:
        return self.taken(self._gaussian(scores)[0])

    def log_prob(self, scores: Scores, actions: Pair) -> PerAction:
        return jax.scipy.stats.norm.logpdf(actions, *self._gaussian(scores)).sum(axis=-1)

    def entropy(self, scores: Scores) -> PerAction:
        return jnp.log(self._gaussian(scores)[1] * (2 * jnp.pi * jnp.e) ** 0.5).sum(axis=-1)

    def no_action(self, batch: tuple[int, ...]) -> Pair:
        return jnp.full((*batch, 2), -2, float)

    def taken(self, actions: Pair) -> Pair:
        return jnp.clip(actions, -1, 1)

    def encode(self, last: Pair) -> tuple[Bool[Array, "*batch 1"], Pair]:
        none = last[..., :1] < -1
        return none, jnp.where(none, 0, last)

    def _gaussian(self, scores: Scores) -> tuple[Pair, Pair]:
        least, most = STD_RANGE
        return MAX_MEAN * jnp.tanh(scores[..., :2]), least + (most - least) * jax.nn.sigmoid(scores[..., 2:])


@dataclass(frozen=True)
class SquashedGaussian(Gaussian):
    """The tanh of a Gaussian. Unlike a clipped Gaussian, it loses entropy when its mean leaves the actions' range."""

    def sample(self, scores: Scores, noise: Pair) -> Pair:
        return jnp.tanh(super().sample(scores, noise))

    def mode(self, scores: Scores) -> Pair:
        """The tanh of the mean. This is the median and not the mode, but it is the usual greedy action."""
        return jnp.tanh(self._gaussian(scores)[0])

    def log_prob(self, scores: Scores, actions: Pair) -> PerAction:
        unsquashed = jnp.arctanh(jnp.clip(actions, -EDGE, EDGE))
        return super().log_prob(scores, unsquashed) - _log_tanh_slope(unsquashed).sum(axis=-1)

    def entropy(self, scores: Scores) -> PerAction:
        mean, std = self._gaussian(scores)
        slopes = _log_tanh_slope(mean + std * NODES.reshape(-1, *[1] * mean.ndim))
        return super().entropy(scores) + jnp.average(slopes, axis=0, weights=NODE_WEIGHTS).sum(axis=-1)

    def _gaussian(self, scores: Scores) -> tuple[Pair, Pair]:
        return scores[..., :2], super()._gaussian(scores)[1]


def _log_tanh_slope(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """log(1 - tanh(x) ** 2), in a form that stays finite."""
    return 2 * (math.log(2) - jnp.logaddexp(x, -x))


ActionDistribution = Categorical | Gaussian


def distribution_of(env: Env, squashed: bool = False) -> ActionDistribution:
    if not env.world.continuous:
        return Categorical(len(env.action_space.moves))
    return SquashedGaussian() if squashed else Gaussian()
