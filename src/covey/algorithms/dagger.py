"""DAgger: the task's expert labels every state, and the learner takes over the driving bit by bit."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.algorithm import Agent, Diagnostics, Scalar, Stage, fading
from covey.algorithms.buffers import Replaying
from covey.algorithms.rollout import Players, Tally, collect, expert_labels
from covey.nets.policy import Policy

# The expert's share of decisions in each tenth of the handover, and after it: 1, 1, 0.9, 0.72, 0.5, ..., 0.004, 0.
EXPERT_SHARES = np.append(np.cumprod([1, *(1 - np.arange(9) / 10)]), 0)


class Batch(NamedTuple):
    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    advice: Int[Array, "time envs robots"]


@dataclass(frozen=True, kw_only=True)
class DAgger(Replaying[Batch]):
    name: Literal["dagger"] = "dagger"  # pyright: ignore[reportIncompatibleVariableOverride]
    needs_moves = "learns to name its expert's move"

    handover: Annotated[float, Interval(gt=0, le=1)] = 1.0
    error: Literal["cross-entropy", "squared"] = "cross-entropy"

    def equip(self, rng: Generator, policy: Policy) -> Agent:
        return Agent(policy, None)

    def expert_share(self, stage: Stage) -> Scalar:
        tenth = 10 * (1 - fading(stage, self.handover)) + 1e-4  # rounding must not put off a step
        return jnp.asarray(EXPERT_SHARES)[tenth.astype(int)]

    def play(self, agent: Agent, stage: Stage, players: Players, key: PRNGKeyArray) -> tuple[Players, Batch, Tally]:
        policy, (guide_key, key) = agent.policy, jax.random.split(key)
        guided = jax.random.bernoulli(guide_key, self.expert_share(stage), (self.rollout, len(players.earned)))
        moved, seen, tally = collect(
            policy, lambda _, shape: jnp.zeros(shape), lambda x: x.scores[..., 0], players, key, self.rollout, guided
        )
        advice, tally = expert_labels(policy.env, seen, tally)
        return moved, Batch(players.memory.hidden[None], seen.inputs, seen.first, advice), tally

    def returns(self, batch: Batch) -> Scalar:
        return jnp.zeros(())  # it learns no value

    def loss(self, agent: Agent, stage: Stage, batch: Batch) -> tuple[Scalar, Diagnostics]:
        network = agent.policy.network
        scores = network.scores(network.unroll(batch.hidden[0], batch.inputs, batch.first[..., None]), batch.inputs)
        if self.error == "squared":
            loss = ((scores - jax.nn.one_hot(batch.advice, scores.shape[-1])) ** 2).mean()
        else:
            loss = -agent.policy.space.log_chance(scores, batch.advice).mean()
        agreement = (scores.argmax(axis=-1) == batch.advice).mean()
        return loss, {"loss": loss, "agreement": agreement, "expert_share": self.expert_share(stage)}
