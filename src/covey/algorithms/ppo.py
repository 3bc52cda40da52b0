"""PPO, in which every robot learns from its own reward. IPPO and MAPPO differ only in what the critic sees."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped
from numpy.random import Generator

from covey.algorithms.algorithm import (
    Agent,
    Algorithm,
    Diagnostics,
    Epochs,
    Minibatches,
    Scalar,
    Share,
    Stage,
    fading,
    falling,
)
from covey.algorithms.returns import advantages, bounded_next_values
from covey.algorithms.rollout import EachDecision, Players, Tally, collect, expert_labels
from covey.nets.critics import CentralCritic, LocalCritic
from covey.nets.policy import Policy, Thought


class Batch(NamedTuple):
    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    actions: Shaped[Array, "time envs robots ..."]
    log_chance: EachDecision
    advantage: EachDecision
    value: EachDecision
    target: EachDecision
    advice: Shaped[Array, "time envs robots ..."] | None = None  # what the task's expert would have done


@dataclass(frozen=True, kw_only=True)
class PPO(Algorithm[Batch]):
    name: Literal["ippo", "mappo"] = "ippo"  # pyright: ignore[reportIncompatibleVariableOverride]
    epochs: Epochs = 2
    minibatches: Minibatches = 4
    gae_lambda: Share = 0.9
    time_limit: Literal["bootstrap", "ending"] = "bootstrap"
    clip: Annotated[float, Interval(gt=0, le=1)] = 0.2
    clip_value: bool = False
    entropy_weight: Annotated[float, Interval(ge=0, le=10)] = 0.02
    final_entropy: Share = 0.0
    value_weight: Annotated[float, Interval(ge=0, le=100)] = 0.5
    imitation_weight: Annotated[float, Interval(ge=0, le=100)] = 0.0
    imitation_decay: Annotated[float, Interval(gt=0, le=1)] = 0.2
    final_imitation: Share = 0.0

    def __post_init__(self) -> None:
        self.require_multiple("envs", "minibatches", "shards")

    def equip(self, rng: Generator, policy: Policy) -> Agent:
        return Agent(policy, (CentralCritic if self.name == "mappo" else LocalCritic)(rng, policy))

    def play(self, agent: Agent, stage: Stage, players: Players, key: PRNGKeyArray) -> tuple[Players, Batch, Tally]:
        def appraise(thought: Thought) -> Float[Array, "envs robots"]:
            return stage.scale.mean + stage.scale.spread * agent.critic(thought.inputs, thought.embedding)

        moved, seen, tally = collect(agent.policy, agent.policy.space.noise, appraise, players, key, self.rollout)
        ended = seen.terminated | (seen.truncated & (self.time_limit == "ending"))
        seen = seen._replace(reward=self.shaped_reward(seen, stage), terminated=ended)
        advantage = advantages(
            seen._replace(next_value=bounded_next_values(seen, self.gamma)), self.gamma, self.gae_lambda
        )
        advice, tally = expert_labels(agent.policy.env, seen, tally) if self.imitation_weight else (None, tally)
        batch = Batch(
            hidden=players.memory.hidden[None],
            inputs=seen.inputs,
            first=seen.first,
            actions=seen.actions,
            log_chance=seen.log_chance,
            advantage=(advantage - advantage.mean()) / (advantage.std() + 1e-8),
            value=seen.value,
            target=advantage + seen.value,
            advice=advice,
        )
        return moved, batch, tally

    def returns(self, batch: Batch) -> EachDecision:
        return batch.target

    def schedule(self, stage: Stage, key: PRNGKeyArray) -> Int[Array, "steps some"]:
        return self.passes(key, self.epochs, self.minibatches)

    def loss(self, agent: Agent, stage: Stage, batch: Batch) -> tuple[Scalar, Diagnostics]:
        network, space = agent.policy.network, agent.policy.space
        embedding = network.unroll(batch.hidden[0], batch.inputs, batch.first[..., None])
        scores = network.scores(embedding, batch.inputs)
        log_ratio = space.log_chance(scores, batch.actions) - batch.log_chance
        ratio = jnp.exp(log_ratio)
        gain = jnp.minimum(ratio * batch.advantage, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * batch.advantage)
        entropy = space.entropy(scores).mean()
        value_loss = self._value_loss(agent.critic(batch.inputs, embedding), stage, batch)
        entropy_weight = self.entropy_weight * falling(self.final_entropy, stage.remaining)
        loss = -gain.mean() + self.value_weight * value_loss - entropy_weight * entropy
        if batch.advice is not None:
            weight = self.imitation_weight * falling(self.final_imitation, fading(stage, self.imitation_decay))
            loss -= weight * space.log_chance(scores, batch.advice).mean()
        return loss, {"entropy": entropy, "value_loss": value_loss, "kl": (ratio - 1 - log_ratio).mean()}

    def _value_loss(self, value: EachDecision, stage: Stage, batch: Batch) -> Scalar:
        old, target = ((x - stage.scale.mean) / stage.scale.spread for x in (batch.value, batch.target))
        error = (value - target) ** 2
        if self.clip_value:
            error = jnp.maximum(error, (jnp.clip(value, old - self.clip, old + self.clip) - target) ** 2)
        return error.mean() / 2
