"""A team's policy: from observations to actions."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from numpy.random import Generator

from covey.env import Env
from covey.errors import CoveyError
from covey.nets import neighbours
from covey.nets.features import HISTORY, Trail, derive
from covey.nets.layers import Hidden
from covey.nets.networks import Embedding, Inputs, NetSettings, Network, Sizes, build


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
    trained_in: Env = field(metadata={"static": True})  # which decides what the network reads

    @classmethod
    def create(cls, rng: Generator, env: Env, settings: NetSettings) -> "Policy":
        check_network(env, settings)
        return cls(build(rng, settings, _sizes(env, settings), env.robots), env, settings, env)

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    @property
    def sizes(self) -> Sizes:
        return _sizes(self.trained_in, self.settings)

    def on(self, env: Env) -> "Policy":
        """The same weights in another environment, where a robot must observe the same fields or more team-mates."""
        check_transfer(self.trained_in, self.settings, env)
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
        seen, read = self.env.layout, self.trained_in.layout
        if seen != read or self.settings.mates == "nearest":
            observation = neighbours.nearest(seen, read, observation)
        trail, inputs = _inputs(self.trained_in, self.settings, memory.trail, observation)
        if self.settings.capabilities == "hidden":
            inputs = self.with_capabilities(inputs, 0.0)
        hidden, embedding = self.network.step(memory.hidden, inputs)
        return Thought(Memory(hidden, trail), inputs, embedding, self.network.scores(embedding, inputs))

    def with_capabilities(self, inputs: Inputs, others: Inputs | float) -> Inputs:
        """`inputs`, with the capabilities in `others`."""
        return jnp.where(np.isin(np.arange(inputs.shape[-1]), self.sizes.capabilities), others, inputs)


def check_network(env: Env, settings: NetSettings) -> None:
    if settings.name == "cash" and (env.task.visibility == "hidden" or settings.capabilities == "hidden"):
        remedy = "task.visibility to own or full" if env.task.visibility == "hidden" else "net.capabilities to shown"
        raise CoveyError(f"CASH generates its decoder from capabilities, and these robots see none. Set {remedy}.")


def check_transfer(trained_in: Env, settings: NetSettings, env: Env) -> None:
    if settings.individual and env.robots != trained_in.robots:
        raise CoveyError(
            f"This policy has weights for each of {trained_in.robots} robots, and none for a team of {env.robots}. "
            "Train a policy with these settings."
        )
    if not neighbours.fits(env.layout, trained_in.layout):
        raise CoveyError(
            f"This policy reads {_describe(trained_in)}, but these settings give {_describe(env)}. "
            "Train a policy with these settings."
        )


@cache
def _sizes(env: Env, settings: NetSettings) -> Sizes:
    size = env.layout.size
    inputs = jax.eval_shape(lambda: _inputs(env, settings, Trail.start(()), jnp.zeros(size)))[1].size
    end = inputs if settings.features == "raw" else inputs - env.task.actions - HISTORY
    return Sizes(inputs, env.task.actions, range(end - env.layout.capabilities, end))


def _inputs(
    env: Env, settings: NetSettings, trail: Trail, observation: Float[Array, "*batch size"]
) -> tuple[Trail, Inputs]:
    if settings.features == "raw":
        return trail, observation
    return derive(env.layout, env.task.actions, trail, observation, fine=settings.features == "fine")


def _describe(env: Env) -> str:
    return ", ".join(f"{slot.name}{list(slot.shape)}" for slot in env.layout.slots)
