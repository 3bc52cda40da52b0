"""Independent PPO: every robot learns from its own reward, through one shared network."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray
from numpy.random import Generator

from covey.errors import CoveyError
from covey.learn import shards
from covey.learn.returns import Scale, advantages
from covey.learn.roaming import new_ground
from covey.learn.rollout import MOST_ENVS, EachDecision, Players, Tally, collect, log_chance, seat
from covey.nets.layers import Head
from covey.nets.policy import Policy, Thought

Share = Annotated[float, Interval(ge=0, le=1)]
Keys = Key[Array, " shards"]
Diagnostics = dict[str, Float[Array, ""]]


class Agent(NamedTuple):
    policy: Policy
    critic: Head  # on the policy's embedding


class Learner(NamedTuple):
    agent: Agent
    optimiser: optax.OptState
    scale: Scale
    players: Players  # with a leading axis of shards
    keys: Keys


class Batch(NamedTuple):
    """Whole sequences, so that a recurrent network replays what it saw."""

    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    actions: Int[Array, "time envs robots"]
    log_chance: EachDecision
    advantage: EachDecision
    target: EachDecision  # the returns, which `update` puts into the critic's units


@dataclass(frozen=True, kw_only=True)
class PPO:
    """The `algo` settings, and the algorithm."""

    name: Literal["ippo"] = "ippo"
    envs: Annotated[int, Interval(ge=1, le=MOST_ENVS)] = 64
    shards: Annotated[int, Interval(ge=1, le=256)] = 2
    rollout: Annotated[int, Interval(ge=1, le=10_000)] = 64
    epochs: Annotated[int, Interval(ge=1, le=100)] = 2
    minibatches: Annotated[int, Interval(ge=1, le=1024)] = 4
    learning_rate: Annotated[float, Interval(gt=0, le=1)] = 3e-3
    gamma: Share = 0.97
    gae_lambda: Share = 0.9
    clip: Annotated[float, Interval(gt=0, le=1)] = 0.2
    entropy_weight: Annotated[float, Interval(ge=0, le=10)] = 0.02
    roaming_bonus: Annotated[float, Interval(ge=0, le=1000)] = 0.0
    value_weight: Annotated[float, Interval(ge=0, le=100)] = 0.5
    max_grad_norm: Annotated[float, Interval(gt=0, le=1000)] = 0.5

    def __post_init__(self) -> None:
        if self.envs % (self.minibatches * self.shards):
            raise CoveyError(
                f"algo.envs ({self.envs}) must be a multiple of algo.minibatches x algo.shards "
                f"({self.minibatches} x {self.shards}), because a minibatch takes whole environments from each shard."
            )

    @property
    def decisions_per_update(self) -> int:
        return self.envs * self.rollout

    def equip(self, rng: Generator, policy: Policy) -> Agent:
        return Agent(policy, Head(rng, policy.settings.width, policy.settings.head_depth, 1, gain=1.0))

    def start(self, keys: Keys, agent: Agent) -> Learner:
        keys, seat_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        players = shards.each(lambda key: seat(agent.policy, key, self.envs // self.shards), seat_keys)
        optimiser = self._optimiser().init(agent)  # pyright: ignore[reportArgumentType]
        return Learner(agent, optimiser, Scale.start(), players, keys)

    def update(self, learner: Learner, remaining: Float[Array, ""]) -> tuple[Learner, Tally, Diagnostics]:
        """One rollout and what is learnt from it. The rate and entropy weight fall with the `remaining` share."""
        keys, play_keys, shuffle_keys = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(learner.keys)
        play = partial(self.play, learner.agent, learner.scale, remaining)
        players, batches, tally = shards.each(play, learner.players, play_keys)
        scale, tally = shards.mean((shards.each(learner.scale.including, batches.target), tally))
        batches = batches._replace(target=(batches.target - scale.mean) / scale.spread)

        def descend(carry: tuple[Agent, optax.OptState], envs: Int[Array, "shards some"]) -> tuple[tuple, Diagnostics]:
            agent, optimiser = carry

            def slope(shard: Int[Array, ""], envs: Int[Array, " some"]) -> tuple[Agent, Diagnostics]:
                minibatch = jax.tree.map(lambda x: x[shard][:, envs], batches)
                return jax.grad(self.loss, has_aux=True)(agent, minibatch, remaining)

            gradient, diagnostics = shards.mean(shards.each(slope, jnp.arange(len(envs)), envs))
            steps, optimiser = self._optimiser().update(gradient, optimiser)  # pyright: ignore[reportArgumentType]
            agent = jax.tree.map(lambda weight, step: weight - self.learning_rate * remaining * step, agent, steps)
            return (agent, optimiser), diagnostics

        minibatches = jax.vmap(self._minibatches, out_axes=1)(shuffle_keys)
        (agent, optimiser), diagnostics = jax.lax.scan(descend, (learner.agent, learner.optimiser), minibatches)
        tally = jax.tree.map(lambda mean: mean * self.shards, tally)
        return Learner(agent, optimiser, scale, players, keys), tally, jax.tree.map(jnp.mean, diagnostics)

    def play(
        self, agent: Agent, scale: Scale, remaining: Float[Array, ""], players: Players, key: PRNGKeyArray
    ) -> tuple[Players, Batch, Tally]:
        """One shard's rollout."""

        def appraise(thought: Thought) -> Float[Array, "envs robots"]:
            return scale.mean + scale.spread * agent.critic(thought.embedding)[..., 0]

        moved, seen, tally = collect(agent.policy, appraise, players, key, self.rollout)
        if self.roaming_bonus:
            # It is gone by half time, so that the policy ends up shaped by the task's reward alone.
            bonus = self.roaming_bonus * jnp.maximum(2 * remaining - 1, 0)
            seen = seen._replace(reward=seen.reward + bonus * new_ground(seen.reached, seen.first))
        advantage = advantages(seen, self.gamma, self.gae_lambda)
        batch = Batch(
            hidden=players.memory.hidden[None],
            inputs=seen.inputs,
            first=seen.first,
            actions=seen.actions,
            log_chance=seen.log_chance,
            advantage=(advantage - advantage.mean()) / (advantage.std() + 1e-8),
            target=advantage + seen.value,
        )
        return moved, batch, tally

    def loss(self, agent: Agent, batch: Batch, remaining: Float[Array, ""]) -> tuple[Float[Array, ""], Diagnostics]:
        network = agent.policy.network
        embedding = network.unroll(batch.hidden[0], batch.inputs, batch.first[..., None])
        scores = network.decoder(embedding)
        log_ratio = log_chance(scores, batch.actions) - batch.log_chance
        ratio = jnp.exp(log_ratio)
        gain = jnp.minimum(ratio * batch.advantage, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * batch.advantage)
        value_loss = ((agent.critic(embedding)[..., 0] - batch.target) ** 2).mean() / 2
        log_chances = jax.nn.log_softmax(scores)
        entropy = -(jnp.exp(log_chances) * log_chances).sum(axis=-1).mean()
        loss = -gain.mean() + self.value_weight * value_loss - self.entropy_weight * remaining * entropy
        return loss, {"entropy": entropy, "value_loss": value_loss, "kl": (ratio - 1 - log_ratio).mean()}

    def _minibatches(self, key: PRNGKeyArray) -> Int[Array, "steps some"]:
        """Which of a shard's environments each gradient step learns from."""
        orders = jnp.tile(jnp.arange(self.envs // self.shards), (self.epochs, 1))
        if self.epochs > 1:  # environments are independent, so one pass needs no shuffle
            orders = jax.random.permutation(key, orders, axis=1, independent=True)
        return orders.reshape(self.epochs * self.minibatches, -1)

    def _optimiser(self) -> optax.GradientTransformation:
        # Flattened, all the weights take one pass instead of several each, which also compiles faster.
        return optax.flatten(optax.chain(optax.clip_by_global_norm(self.max_grad_norm), optax.scale_by_adam(eps=1e-5)))
