"""A team's policy: from observations to actions."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int
from numpy.random import Generator

from covey.env import Env
from covey.errors import CoveyError
from covey.nets.features import Trail, derive
from covey.nets.layers import Hidden
from covey.nets.networks import NETWORKS, Embedding, Inputs, NetSettings, Network


class Memory(NamedTuple):
    hidden: Hidden
    trail: Trail

    def after(self, actions: Int[Array, "*batch"]) -> "Memory":
        return Memory(self.hidden, self.trail._replace(action=actions.astype(jnp.int32)))


class Thought(NamedTuple):
    """Everything that a policy works out from an observation, short of choosing."""

    memory: Memory
    inputs: Inputs
    embedding: Embedding
    scores: Float[Array, "*batch actions"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)  # hashed by identity, so that `policy.act` can be given to jit or scan
class Policy:
    network: Network
    env: Env = field(metadata={"static": True})
    settings: NetSettings = field(metadata={"static": True})

    @classmethod
    def create(cls, rng: Generator, env: Env, settings: NetSettings) -> "Policy":
        _, inputs = jax.eval_shape(lambda: _inputs(env, settings, Trail.start(()), jnp.zeros(env.layout.size)))
        return cls(NETWORKS[settings.name](rng, settings, inputs.size, env.task.actions), env, settings)

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    @property
    def inputs(self) -> int:
        """How many numbers the network reads."""
        return len(self.network.encoder.layers[0].weight)

    def on(self, env: Env) -> "Policy":
        """The same weights in another environment, where a robot must observe the same fields."""
        if env.layout != self.env.layout:
            raise CoveyError(
                f"This policy reads {_describe(self.env)}, but these settings give {_describe(env)}. "
                "Train a policy with these settings."
            )
        return replace(self, env=env)

    def start(self) -> Memory:
        """The team's memory at the start of an episode."""
        team = (self.env.robots,)
        return Memory(self.network.start(team), Trail.start(team))

    @jax.jit
    def act(self, memory: Memory, observation: Float[ArrayLike, "robots size"]) -> tuple[Memory, Int[Array, " robots"]]:
        """The best action for each robot. Pure."""
        observation = jnp.asarray(observation, float)
        expected = (*memory.trail.action.shape, self.env.layout.size)
        if observation.shape != expected:
            raise CoveyError(
                f"This policy takes an observation {list(expected)}, not {list(observation.shape)}. "
                "For another environment use policy.on(env), and for a batch jax.vmap."
            )
        thought = self.think(memory, observation)
        actions = thought.scores.argmax(axis=-1)
        return thought.memory.after(actions), actions

    def think(self, memory: Memory, observation: Float[Array, "*batch size"]) -> Thought:
        trail, inputs = _inputs(self.env, self.settings, memory.trail, observation)
        hidden, embedding = self.network.step(memory.hidden, inputs)
        return Thought(Memory(hidden, trail), inputs, embedding, self.network.decoder(embedding))


def _inputs(
    env: Env, settings: NetSettings, trail: Trail, observation: Float[Array, "*batch size"]
) -> tuple[Trail, Inputs]:
    if settings.features == "raw":
        return trail, observation
    return derive(env.layout, env.task.actions, trail, observation, fine=settings.features == "fine")


def _describe(env: Env) -> str:
    return ", ".join(f"{slot.name}{list(slot.shape)}" for slot in env.layout.slots)
