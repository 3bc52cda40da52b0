"""DAgger: the task's expert labels every state, and the learner takes over the driving bit by bit."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.algorithm import Diagnostics, Params, Scalar, TrainContext, linear_decay
from covey.algorithms.buffers import Replaying
from covey.algorithms.rollout import EpisodeStats, RunnerState, expert_labels, run_rollout
from covey.nets.policy import Policy

# The expert's share of decisions in each tenth of the handover, and after it: 1, 1, 0.9, 0.72, 0.5, ..., 0.004, 0.
EXPERT_SHARES = np.append(np.cumprod([1, *(1 - np.arange(9) / 10)]), 0)


class Batch(NamedTuple):
    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    expert_actions: Int[Array, "time envs robots"]


@dataclass(frozen=True, kw_only=True)
class DAgger(Replaying[Batch]):
    name: Literal["dagger"] = "dagger"  # pyright: ignore[reportIncompatibleVariableOverride]
    discrete_only = "learns to name its expert's move"

    handover: Annotated[float, Interval(gt=0, le=1)] = 1.0
    error: Literal["cross-entropy", "squared"] = "cross-entropy"

    def init(self, rng: Generator, policy: Policy) -> Params:
        return Params(policy, None)

    def expert_share(self, context: TrainContext) -> Scalar:
        tenth = 10 * (1 - linear_decay(context, self.handover)) + 1e-4  # rounding must not put off a step
        return jnp.asarray(EXPERT_SHARES)[tenth.astype(int)]

    def play(
        self, params: Params, context: TrainContext, runner: RunnerState, key: PRNGKeyArray
    ) -> tuple[RunnerState, Batch, EpisodeStats]:
        policy, (guide_key, key) = params.policy, jax.random.split(key)
        follow_expert = jax.random.bernoulli(
            guide_key, self.expert_share(context), (self.rollout, len(runner.episode_return))
        )
        moved, transitions, stats = run_rollout(
            policy,
            lambda _, shape: jnp.zeros(shape),
            lambda x: x.scores[..., 0],
            runner,
            key,
            self.rollout,
            follow_expert,
        )
        expert_actions, stats = expert_labels(policy.env, transitions, stats)
        return moved, Batch(runner.memory.hidden[None], transitions.inputs, transitions.first, expert_actions), stats

    def returns(self, batch: Batch) -> Scalar:
        return jnp.zeros(())  # it learns no value

    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        network = params.policy.network
        scores = network.scores(network.unroll(batch.hidden[0], batch.inputs, batch.first[..., None]), batch.inputs)
        if self.error == "squared":
            loss = ((scores - jax.nn.one_hot(batch.expert_actions, scores.shape[-1])) ** 2).mean()
        else:
            loss = -params.policy.distribution.log_prob(scores, batch.expert_actions).mean()
        agreement = (scores.argmax(axis=-1) == batch.expert_actions).mean()
        return loss, {"loss": loss, "agreement": agreement, "expert_share": self.expert_share(context)}
