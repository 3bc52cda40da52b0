"""A team's action value, mixed from its robots' and learnt from the sum of their rewards: PQN and QMIX."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.algorithm import (
    Algorithm,
    Diagnostics,
    Epochs,
    Keys,
    Minibatches,
    Params,
    Scalar,
    Share,
    TrainContext,
    TrainState,
    anneal,
    linear_decay,
)
from covey.algorithms.buffers import Count, Replaying
from covey.algorithms.returns import q_returns
from covey.algorithms.rollout import EpisodeStats, RunnerState, run_rollout
from covey.nets.critics import LocalCritic, MonotonicMixer, SumMixer
from covey.nets.policy import Policy

Width = Annotated[int, Interval(ge=1, le=1024)]
Mixer = SumMixer | MonotonicMixer
ActionValues = Float[Array, "rows envs robots actions"]


class Critic(NamedTuple):
    mixer: Mixer
    baseline: LocalCritic | None  # the duelling head: what all of a robot's action values have in common


class Batch(NamedTuple):
    """A row of inputs for each decision, then a few for the last observations of episodes and of the rollout."""

    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time+ends envs robots inputs"]
    ends: Int[Array, "ends envs"]  # the decision that each of the extra rows follows
    successor: Int[Array, "time envs"]  # the row that follows each decision
    first: Bool[Array, "time envs"]
    actions: Int[Array, "time envs robots"]
    reward: Float[Array, "time envs"]
    terminated: Bool[Array, "time envs"]
    truncated: Bool[Array, "time envs"]


@dataclass(frozen=True, kw_only=True)
class QLearning(Algorithm[Batch]):
    discrete_only = "learns a value for each move and takes the highest"

    q_lambda: Share = 0.8
    duelling: bool = True
    final_epsilon: Share = 0.02
    epsilon_decay: Annotated[float, Interval(gt=0, le=1)] = 0.3
    epsilon_hold: Annotated[int, Interval(ge=1, le=1000)] = 1

    @abstractmethod
    def mixer(self, rng: Generator, policy: Policy) -> Mixer: ...

    def init(self, rng: Generator, policy: Policy) -> Params:
        return Params(policy, Critic(self.mixer(rng, policy), LocalCritic(rng, policy) if self.duelling else None))

    def epsilon(self, context: TrainContext) -> Scalar:
        return anneal(self.final_epsilon, linear_decay(context, self.epsilon_decay))

    def explore(
        self, context: TrainContext, key: PRNGKeyArray, shape: tuple[int, ...]
    ) -> Float[Array, "time ... actions"]:
        """Epsilon-greedy, for each robot on its own. A draw lasts `epsilon_hold` decisions."""
        time, *team, actions = shape
        uniform = jax.random.uniform(key, (math.ceil(time / self.epsilon_hold), *team))
        uniform = jnp.repeat(uniform, self.epsilon_hold, axis=0)[:time]
        # Below epsilon, the draw is still uniform, and picks the action.
        forced = jnp.floor(uniform * actions / self.epsilon(context))[..., None] == jnp.arange(actions)
        return jnp.where(forced, jnp.inf, 0)

    def play(
        self, params: Params, context: TrainContext, runner: RunnerState, key: PRNGKeyArray
    ) -> tuple[RunnerState, Batch, EpisodeStats]:
        policy, explore = params.policy, partial(self.explore, context)
        moved, transitions, stats = run_rollout(policy, explore, lambda x: x.scores[..., 0], runner, key, self.rollout)
        time = jnp.arange(self.rollout)[:, None]
        cut = transitions.truncated | (time == self.rollout - 1)
        ends = jnp.argsort(~cut, axis=0)[: math.ceil(self.rollout / policy.env.horizon) + 1]
        batch = Batch(
            hidden=runner.memory.hidden[None],
            inputs=jnp.concatenate([transitions.inputs, _rows(transitions.final_inputs, ends)]),
            ends=ends,
            successor=jnp.where(cut, self.rollout + cut.cumsum(axis=0) - 1, time + 1),
            first=transitions.first,
            actions=transitions.actions,
            reward=self.shaped_reward(transitions, context).sum(axis=-1),
            terminated=transitions.terminated,
            truncated=transitions.truncated,
        )
        return moved, batch, stats

    def returns(self, batch: Batch) -> Float[Array, "time envs"]:
        return q_returns(batch.reward, jnp.zeros_like(batch.reward), batch.terminated, batch.truncated, self.gamma, 1)

    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        time = len(batch.actions)
        values = action_values(params, batch)
        value = params.critic.mixer(batch.inputs[:time], _chosen(values[:time], batch.actions))
        error = ((value - jax.lax.stop_gradient(self.targets(params, context, batch, values))) ** 2).mean()
        return error, {
            "epsilon": self.epsilon(context),
            "value": value.mean() * context.return_stats.rms,
            "value_loss": error,
        }

    def targets(
        self, params: Params, context: TrainContext, batch: Batch, values: ActionValues
    ) -> Float[Array, "time envs"]:
        """The agent picks each next action. Its lagging copy values them, if it has one: double Q-learning."""
        judge = context.target_params or params
        judged = action_values(judge, batch) if context.target_params else values
        best = judge.critic.mixer(batch.inputs, _chosen(judged, values.argmax(axis=-1)))
        reward, following = batch.reward / context.return_stats.rms, _rows(best, batch.successor)
        return q_returns(reward, following, batch.terminated, batch.truncated, self.gamma, self.q_lambda)


@dataclass(frozen=True, kw_only=True)
class PQN(QLearning):
    """Learns from the latest rollout alone, with no replay and no lagging copy."""

    name: Literal["pqn"] = "pqn"  # pyright: ignore[reportIncompatibleVariableOverride]
    epochs: Epochs = 2
    minibatches: Minibatches = 4

    def __post_init__(self) -> None:
        self.require_multiple("envs", "minibatches", "shards")

    def mixer(self, rng: Generator, policy: Policy) -> Mixer:
        return SumMixer()

    def schedule(self, context: TrainContext, key: PRNGKeyArray) -> Int[Array, "steps some"]:
        return self.passes(key, self.epochs, self.minibatches)


@dataclass(frozen=True, kw_only=True)
class QMIX(Replaying[Batch], QLearning):
    name: Literal["qmix"] = "qmix"  # pyright: ignore[reportIncompatibleVariableOverride]
    warm_up: Annotated[int, Interval(ge=0, le=1_000_000)] = 0
    target_every: Count = 2
    mixer_width: Width = 8
    hyper_width: Width = 16

    def mixer(self, rng: Generator, policy: Policy) -> Mixer:
        return MonotonicMixer(rng, policy, self.mixer_width, self.hyper_width)

    def start(self, keys: Keys, params: Params) -> TrainState:
        train_state = super().start(keys, params)
        return train_state._replace(context=train_state.context._replace(target_params=params))

    def keep(self, train_state: TrainState, batches: Batch) -> tuple[TrainState, Batch]:
        context = train_state.context
        due = context.updates % self.target_every == 0
        target_params = jax.tree.map(partial(jnp.where, due), train_state.params, context.target_params)
        return super().keep(train_state._replace(context=context._replace(target_params=target_params)), batches)

    def rate(self, context: TrainContext) -> Scalar:
        return super().rate(context) * (context.updates + 1 >= self.warm_up)


def action_values(params: Params, batch: Batch) -> ActionValues:
    """For every row of the batch."""
    network, time = params.policy.network, len(batch.actions)
    embedding = network.unroll(batch.hidden[0], batch.inputs[:time], batch.first[..., None])
    _, last = network.step(jax.lax.stop_gradient(_rows(embedding, batch.ends)), batch.inputs[time:])
    embedding = jnp.concatenate([embedding, last])
    scores = network.scores(embedding, batch.inputs)
    if params.critic.baseline is None:
        return scores
    return scores - scores.mean(axis=-1, keepdims=True) + params.critic.baseline(batch.inputs, embedding)[..., None]


def _chosen(values: ActionValues, actions: Int[Array, "rows envs robots"]) -> Float[Array, "rows envs robots"]:
    return (values * jax.nn.one_hot(actions, values.shape[-1])).sum(axis=-1)


def _rows(array: Float[Array, "rows envs ..."], rows: Int[Array, "some envs"]) -> Float[Array, "some envs ..."]:
    return array[rows, jnp.arange(rows.shape[1])]
