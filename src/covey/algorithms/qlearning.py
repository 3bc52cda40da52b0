"""Q-learning, in which a mixer combines the robots' action values into the value that is trained."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Float
from numpy.random import Generator

from covey.algorithms.algorithm import (
    Algorithm,
    Diagnostics,
    Params,
    ReplayAlgorithm,
    Scalar,
    Share,
    TrainContext,
    anneal,
    linear_decay,
)
from covey.algorithms.buffers import Count, Epochs, Minibatches, OnPolicy
from covey.algorithms.exploration import epsilon_greedy
from covey.algorithms.returns import active_mask, q_returns
from covey.algorithms.rollout import Rollout
from covey.algorithms.sequences import ActionValues, QBatch, at_every_row, chosen, q_batch
from covey.nets.critics import LocalCritic, Mixer, MonotonicMixer, SumMixer
from covey.nets.networks import Embedding, Inputs
from covey.nets.policy import Policy
from covey.ranges import Range

Width = Annotated[int, Interval(ge=1, le=1024)]


class Critic(NamedTuple):
    mixer: Mixer
    baseline: LocalCritic | None  # the duelling head, for what all of a robot's action values have in common


@dataclass(frozen=True, kw_only=True)
class QLearning(Algorithm[QBatch]):
    discrete_only = True
    any_team_size = True

    q_lambda: Annotated[Share, Range(0.3, 0.9)] = 0.8
    """The lambda of the Q(lambda) target. At 0 it is the one-step target."""
    duelling: bool = True
    """Whether a separate head learns what all of a robot's Q-values have in common (a duelling network)."""
    final_epsilon: Share = 0.02
    """The probability of a random action once it has finished falling. It starts at 1."""
    epsilon_decay: Annotated[float, Interval(gt=0, le=1), Range(0.05, 0.6, log=True)] = 0.3
    """The fraction of training over which the probability of a random action falls."""
    epsilon_hold: Annotated[int, Interval(ge=1, le=1000), Range(1, 6)] = 1
    """The number of time steps for which a random action is repeated."""

    def mixer(self, rng: Generator, policy: Policy) -> Mixer:
        return SumMixer()

    def reward(self, batch: QBatch) -> Float[Array, "time envs ..."]:
        """The reward whose return the mixer's output predicts."""
        return batch.team_reward

    def epsilon(self, context: TrainContext) -> Scalar:
        return anneal(self.final_epsilon, linear_decay(context, self.epsilon_decay))

    def init(self, rng: Generator, policy: Policy) -> Params:
        return Params(policy, Critic(self.mixer(rng, policy), LocalCritic(rng, policy) if self.duelling else None))

    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> QBatch:
        return q_batch(run_rollout(params.policy, explore=epsilon_greedy(self.epsilon(context), self.epsilon_hold)))

    def returns(self, batch: QBatch) -> Float[Array, "time envs ..."]:
        reward = self.reward(batch)
        return q_returns(reward, jnp.zeros_like(reward), batch.terminated, batch.truncated, self.gamma, 1)

    def loss(self, params: Params, context: TrainContext, batch: QBatch) -> tuple[Scalar, Diagnostics]:
        time, values = len(batch.actions), action_values(params, batch)
        value = params.critic.mixer(batch.inputs[:time], batch.of_active(chosen(values[:time], batch.actions)))
        error = value - jax.lax.stop_gradient(self.targets(params, context, batch, values))
        where = active_mask(value, batch.active)
        loss, mean_value = (error**2).mean(where=where), value.mean(where=where) * context.return_stats.rms
        return loss, {"epsilon": self.epsilon(context), "value": mean_value, "value_loss": loss}

    def targets(self, params: Params, context: TrainContext, batch: QBatch, values: ActionValues) -> Array:
        """The policy picks each next action, and the target network values it if there is one (double Q-learning)."""
        target = context.target_params or params
        target_values = action_values(target, batch) if context.target_params else values
        best = batch.of_active(chosen(target_values, values.argmax(axis=-1)))
        _, next_value = batch.split(target.critic.mixer(batch.inputs, best))
        reward = self.reward(batch) / context.return_stats.rms
        return q_returns(reward, next_value, batch.terminated, batch.truncated, self.gamma, self.q_lambda)


@dataclass(frozen=True, kw_only=True)
class PQN(QLearning):
    """Learns from the latest rollout alone, with no replay and no target network."""

    name: str = "pqn"
    epochs: Annotated[Epochs, Range(1, 3)] = 2
    """The number of passes over each rollout."""
    minibatches: Minibatches = 4
    """The number of minibatches, and so of gradient steps, in each pass."""

    def buffer(self) -> OnPolicy:
        return OnPolicy(self.epochs, self.minibatches)


@dataclass(frozen=True, kw_only=True)
class ReplayQLearning(ReplayAlgorithm[QBatch], QLearning):
    """Learns from a replay buffer, towards a target network."""

    warm_up: Annotated[int, Interval(ge=0, le=1_000_000)] = 0
    """The number of rollouts that are played before the weights first change."""
    target_every: Count = 2
    """The number of updates between copies to the target network."""

    @property
    def target_period(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.target_every

    def lr_schedule(self, context: TrainContext) -> Scalar:
        return super().lr_schedule(context) * (context.updates + 1 >= self.warm_up)


@dataclass(frozen=True, kw_only=True)
class QMIX(ReplayQLearning):
    any_team_size = False  # the mixer has inputs for each robot

    name: str = "qmix"
    mixer_width: Width = 8
    """The number of units in the mixing network's hidden layer."""
    hyper_width: Width = 16
    """The number of units in the hypernetworks that produce the mixing network's weights."""

    def mixer(self, rng: Generator, policy: Policy) -> Mixer:
        return MonotonicMixer(rng, policy, self.mixer_width, self.hyper_width)


def action_values(params: Params, batch: QBatch) -> ActionValues:
    """Return the Q-values for every row of `batch.inputs`."""

    def values(embedding: Embedding, inputs: Inputs) -> ActionValues:
        scores = params.policy.team.scores(embedding, inputs)
        if baseline := params.critic.baseline:
            scores = scores - scores.mean(axis=-1, keepdims=True) + baseline.value(inputs, embedding)[..., None]
        return params.policy.masked(scores, inputs)

    return at_every_row(params.policy, values, batch)
