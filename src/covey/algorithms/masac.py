"""Soft actor-critic (Haarnoja et al., 2018) for a team, with twin critics that see every robot's action."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Interval
from jax.lax import stop_gradient
from jaxtyping import Array, Float
from numpy.random import Generator

from covey import fusion
from covey.algorithms.algorithm import Diagnostics, Params, ReplayAlgorithm, Scalar, Share, TrainContext
from covey.algorithms.buffers import Count
from covey.algorithms.returns import q_returns
from covey.algorithms.rollout import PerStep, Rollout
from covey.algorithms.sequences import QBatch, embed, q_batch
from covey.nets.critics import TeamEmbedding, TeamInputs
from covey.nets.layers import Dense, Head
from covey.nets.policy import Policy
from covey.ranges import Range


class ActionCritic(eqx.Module):
    """Each robot's action value, from its own embedding and action and from the mean of the team's encodings."""

    own: Dense
    direct: Dense | None  # a skip connection from the inputs, since CASH's embedding leaves out capabilities
    action: Dense
    team: Dense
    head: Head

    def __init__(self, rng: Generator, policy: Policy) -> None:
        width = policy.settings.width
        self.own, self.action, self.team = Dense(rng, width, width), Dense(rng, 2, width), Dense(rng, width, width, 0.3)
        self.direct = Dense(rng, policy.sizes.inputs, width, gain=1.0) if policy.settings.generated else None
        self.head = Head(rng, width, 1, 1, gain=0.1)

    def __call__(self, inputs: TeamInputs, embedding: TeamEmbedding, actions: Float[Array, "... 2"]) -> PerStep:
        return fusion.rowwise(self._values, embedding.shape[:-2], inputs, embedding, actions)

    def _values(self, inputs: TeamInputs, embedding: TeamEmbedding, actions: Float[Array, "... 2"]) -> PerStep:
        own = self.own(embedding) + self.action(jnp.clip(actions, -1, 1))
        own = jax.nn.relu(own + self.direct(inputs) if self.direct else own)
        return self.head(own + self.team(own.mean(axis=-2, keepdims=True)))[..., 0]


class Critics(NamedTuple):
    twins: tuple[ActionCritic, ActionCritic]
    log_temperature: Scalar

    def min_value(self, *arguments: Array) -> PerStep:
        return jnp.minimum(*(critic(*arguments) for critic in self.twins))


@dataclass(frozen=True, kw_only=True)
class MASAC(ReplayAlgorithm[QBatch]):
    continuous_only = True
    squashes_actions = True

    name: str = "masac"
    target_every: Count = 2
    """The number of updates between copies to the target network."""
    q_lambda: Annotated[Share, Range(0.3, 0.9)] = 0.8
    """The lambda of the Q(lambda) target. At 0 it is the one-step target."""
    temperature: Annotated[float, Interval(gt=0, le=10), Range(0.005, 0.2, log=True)] = 0.05
    """The weight of entropy at the start of training, in units of the running size of returns. It is then learnt."""
    target_entropy: Annotated[float, Interval(ge=-3, le=3), Range(-3, 0)] = -2.0
    """The entropy of one robot's action that the temperature is adjusted to reach, in nats. A uniform action has 1.39,
    which is the most."""

    @property
    def target_period(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.target_every

    def init(self, rng: Generator, policy: Policy) -> Params:
        twins = ActionCritic(rng, policy), ActionCritic(rng, policy)
        return Params(policy, Critics(twins, jnp.log(jnp.asarray(self.temperature, float))))

    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> QBatch:
        return q_batch(run_rollout(params.policy))

    def returns(self, batch: QBatch) -> PerStep:
        return q_returns(batch.reward, jnp.zeros_like(batch.reward), batch.terminated, batch.truncated, self.gamma, 1)

    def loss(self, params: Params, context: TrainContext, batch: QBatch) -> tuple[Scalar, Diagnostics]:
        (policy, critics), target, time = params, context.target_params, len(batch.actions)
        distribution, temperature = policy.distribution, stop_gradient(jnp.exp(critics.log_temperature))
        embedding = embed(policy, batch)
        scores = fusion.rowwise(
            policy.scores, policy.team.independent_axes(embedding.shape[:-1]), embedding, batch.inputs
        )
        actions = distribution.sample(scores, distribution.noise(context.key, (*scores.shape[:-1], 2)))  # pyright: ignore
        entropy, next_entropy = batch.split(distribution.entropy(scores))

        _, next_value = batch.split(target.critic.min_value(batch.inputs, embed(target.policy, batch), actions))
        bonus = self.gamma * temperature * jnp.where(batch.terminated[..., None], 0, next_entropy)
        reward = batch.reward / context.return_stats.rms + bonus
        returns = q_returns(reward, next_value, batch.terminated, batch.truncated, self.gamma, self.q_lambda)
        inputs, embedding = batch.inputs[:time], embedding[:time]
        values = jnp.stack([critic(inputs, embedding, batch.actions) for critic in critics.twins])
        value_loss = ((values - stop_gradient(returns)) ** 2).mean()

        # The actor's gradient passes through the critics by way of the actions alone.
        action_value = stop_gradient(critics).min_value(inputs, stop_gradient(embedding), actions[:time])
        actor_loss = -(action_value + temperature * entropy).mean()
        temperature_loss = jnp.exp(critics.log_temperature) * stop_gradient(entropy.mean() - self.target_entropy)
        logged = {"value": values.mean() * context.return_stats.rms, "value_loss": value_loss}
        return value_loss + actor_loss + temperature_loss, logged | {"entropy": entropy.mean()}
