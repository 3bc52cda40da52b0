"""Independent PPO: every robot learns from its own reward, through one shared network."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from covey.errors import CoveyError
from covey.learn.returns import Scale, advantages
from covey.learn.roaming import new_ground
from covey.learn.rollout import EachDecision, Players, Tally, collect, log_chance, seat
from covey.nets.layers import Head
from covey.nets.policy import Policy, Thought

Share = Annotated[float, Interval(ge=0, le=1)]
Diagnostics = dict[str, Float[Array, ""]]


class Agent(NamedTuple):
    policy: Policy
    critic: Head  # on the policy's embedding


class Learner(NamedTuple):
    agent: Agent
    optimiser: optax.OptState
    scale: Scale
    players: Players
    key: PRNGKeyArray


class Batch(NamedTuple):
    """Whole sequences, so that a recurrent network replays what it saw."""

    hidden: Float[Array, "1 envs robots width"]  # before the first decision
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    actions: Int[Array, "time envs robots"]
    log_chance: EachDecision
    advantage: EachDecision
    target: EachDecision  # in the critic's units


@dataclass(frozen=True, kw_only=True)
class PPO:
    """The `algo` settings, and the algorithm."""

    name: Literal["ippo"] = "ippo"
    envs: Annotated[int, Interval(ge=1, le=65_536)] = 64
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
        if self.envs % self.minibatches:
            raise CoveyError(
                f"algo.envs ({self.envs}) must be a multiple of algo.minibatches ({self.minibatches}), "
                "because a minibatch holds whole environments."
            )

    @property
    def decisions_per_update(self) -> int:
        return self.envs * self.rollout

    def equip(self, rng: Generator, policy: Policy) -> Agent:
        return Agent(policy, Head(rng, policy.settings.width, policy.settings.head_depth, 1, gain=1.0))

    def start(self, key: PRNGKeyArray, agent: Agent) -> Learner:
        seat_key, key = jax.random.split(key)
        optimiser = self._optimiser().init(agent)  # pyright: ignore[reportArgumentType]
        return Learner(agent, optimiser, Scale.start(), seat(agent.policy, seat_key, self.envs), key)

    def update(self, learner: Learner, remaining: Float[Array, ""]) -> tuple[Learner, Tally, Diagnostics]:
        """One rollout and what is learnt from it. The rate and entropy weight fall with the `remaining` share."""
        key, play_key, shuffle_key = jax.random.split(learner.key, 3)
        learner, batch, tally = self.play(learner, play_key, remaining)

        def descend(carry: tuple[Agent, optax.OptState], envs: Int[Array, " some"]) -> tuple[tuple, Diagnostics]:
            agent, optimiser = carry
            minibatch = jax.tree.map(lambda x: x[:, envs], batch)
            gradient, diagnostics = jax.grad(self.loss, has_aux=True)(agent, minibatch, remaining)
            steps, optimiser = self._optimiser().update(gradient, optimiser)
            agent = jax.tree.map(lambda weight, step: weight - self.learning_rate * remaining * step, agent, steps)
            return (agent, optimiser), diagnostics

        orders = jnp.tile(jnp.arange(self.envs), (self.epochs, 1))
        if self.epochs > 1:  # environments are independent, so one pass needs no shuffle
            orders = jax.random.permutation(shuffle_key, orders, axis=1, independent=True)
        minibatches = orders.reshape(self.epochs * self.minibatches, -1)
        (agent, optimiser), diagnostics = jax.lax.scan(descend, (learner.agent, learner.optimiser), minibatches)
        return learner._replace(agent=agent, optimiser=optimiser, key=key), tally, jax.tree.map(jnp.mean, diagnostics)

    def play(self, learner: Learner, key: PRNGKeyArray, remaining: Float[Array, ""]) -> tuple[Learner, Batch, Tally]:
        (policy, critic), scale = learner.agent, learner.scale

        def appraise(thought: Thought) -> Float[Array, "envs robots"]:
            return scale.mean + scale.spread * critic(thought.embedding)[..., 0]

        players, seen, tally = collect(policy, appraise, learner.players, key, self.rollout)
        if self.roaming_bonus:
            # It is gone by half time, so that the policy ends up shaped by the task's reward alone.
            bonus = self.roaming_bonus * jnp.maximum(2 * remaining - 1, 0)
            seen = seen._replace(reward=seen.reward + bonus * new_ground(seen.reached, seen.first))
        advantage = advantages(seen, self.gamma, self.gae_lambda)
        returns = advantage + seen.value
        new_scale = scale.including(returns)
        batch = Batch(
            hidden=learner.players.memory.hidden[None],
            inputs=seen.inputs,
            first=seen.first,
            actions=seen.actions,
            log_chance=seen.log_chance,
            advantage=(advantage - advantage.mean()) / (advantage.std() + 1e-8),
            target=(returns - new_scale.mean) / new_scale.spread,
        )
        return learner._replace(scale=new_scale, players=players), batch, tally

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

    def _optimiser(self) -> optax.GradientTransformation:
        # Flattened, all the weights take one pass instead of several each, which also compiles faster.
        return optax.flatten(optax.chain(optax.clip_by_global_norm(self.max_grad_norm), optax.scale_by_adam(eps=1e-5)))
