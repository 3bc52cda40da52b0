"""A team's policy: from observations to actions."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpy.random import Generator

from covey.env import Env
from covey.env.actor import View
from covey.errors import CoveyError
from covey.nets import neighbours
from covey.nets.distributions import ActionDistribution, distribution_of
from covey.nets.features import HISTORY, History, derive, mate_rows
from covey.nets.layers import SHAPES_ONLY, Hidden
from covey.nets.networks import Embedding, Inputs, NetSettings, Network, Sizes, build
from covey.tasks.fields import Layout
from covey.tasks.task import Actions


class Memory(NamedTuple):
    hidden: Hidden
    history: History

    def after(self, distribution: ActionDistribution, actions: Array) -> "Memory":
        return Memory(self.hidden, self.history._replace(action=distribution.taken(actions)))


class PolicyOutput(NamedTuple):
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
    privileged = False

    @classmethod
    def create(cls, rng: Generator, env: Env, settings: NetSettings) -> "Policy":
        check_network(env, settings)
        return cls(build(rng, settings, _sizes(env, settings), env.robots), env, settings, env)

    @classmethod
    def blank(cls, env: Env, settings: NetSettings) -> "Policy":
        """With shapes in the place of weights."""
        return jax.eval_shape(lambda: cls.create(SHAPES_ONLY, env, settings))

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    @property
    def sizes(self) -> Sizes:
        return _sizes(self.trained_in, self.settings)

    @property
    def distribution(self) -> ActionDistribution:
        return distribution_of(self.trained_in)

    def on(self, env: Env) -> "Policy":
        """The same weights in another environment, where a robot must observe the same fields or more team-mates."""
        check_transfer(self.trained_in, self.settings, env)
        return replace(self, env=env)

    def start(self) -> Memory:
        """The team's memory at the start of an episode."""
        team = (self.env.robots,)
        return Memory(self.network.start(team), History.start(self.distribution, team))

    @jax.jit
    def act(self, memory: Memory, observation: Float[ArrayLike, "robots size"]) -> tuple[Memory, Actions]:
        """The best action for each robot. Pure."""
        observation = jnp.asarray(observation, float)
        expected = (*memory.history.position.shape[:-1], self.env.layout.size)
        if observation.shape != expected:
            raise CoveyError(
                f"This policy takes an observation {list(expected)}, not {list(observation.shape)}. "
                "For another environment use policy.on(env), and for a batch jax.vmap."
            )
        output = self.forward(memory, observation)
        actions = self.distribution.pick(output.scores)
        return output.memory.after(self.distribution, actions), actions

    def select_action(self, memory: Memory, view: View, key: PRNGKeyArray) -> tuple[Memory, Actions]:
        return self.act(memory, self.env.layout.join(view.observation))

    def forward(self, memory: Memory, observation: Float[Array, "*batch size"]) -> PolicyOutput:
        seen, by_distance = self.env.layout, self.settings.mates == "nearest"
        read = seen if self.settings.name == "graph" else self.trained_in.layout
        if seen != read or by_distance:
            observation = neighbours.view(seen, read, observation, by_distance)
        history, inputs = _inputs(read, self.distribution, self.settings, memory.history, observation)
        if self.settings.capabilities == "hidden":
            inputs = self.with_capabilities(inputs, 0.0)
        hidden, embedding = self.network.step(memory.hidden, inputs)
        return PolicyOutput(Memory(hidden, history), inputs, embedding, self.network.scores(embedding, inputs))

    def with_capabilities(self, inputs: Inputs, others: Inputs | float) -> Inputs:
        """`inputs`, with the capabilities in `others`."""
        return jnp.where(np.isin(np.arange(inputs.shape[-1]), self.sizes.capabilities), others, inputs)


def check_network(env: Env, settings: NetSettings) -> None:
    if settings.generated and (env.task.visibility == "hidden" or settings.capabilities == "hidden"):
        remedy = "task.visibility to own or full" if env.task.visibility == "hidden" else "net.capabilities to shown"
        raise CoveyError(f"CASH generates its decoder from capabilities, and these robots see none. Set {remedy}.")


def check_transfer(trained_in: Env, settings: NetSettings, env: Env) -> None:
    if settings.individual and env.robots != trained_in.robots:
        raise CoveyError(
            f"This policy has weights for each of {trained_in.robots} robots, and none for a team of {env.robots}. "
            "Train a policy with these settings."
        )
    if env.world.actions != trained_in.world.actions:
        raise CoveyError(
            f"This policy's world.actions is {trained_in.world.actions}, not {env.world.actions}. "
            "Train a policy with these settings."
        )
    if not neighbours.fits(env.layout, trained_in.layout, any_team=settings.name == "graph"):
        raise CoveyError(
            f"This policy reads {_describe(trained_in)}, but these settings give {_describe(env)}. "
            "Train a policy with these settings."
        )


@cache
def _sizes(env: Env, settings: NetSettings) -> Sizes:
    distribution, layout, found = distribution_of(env), env.layout, []

    def measure() -> None:
        blank, history = jnp.zeros(layout.size), History.start(distribution, ())
        inputs = _inputs(layout, distribution, settings, history, blank)[1].size
        own, row, capabilities = inputs, 0, layout.capabilities
        if settings.name == "graph":
            row = mate_rows(layout, blank, settings.features, True).shape[-1]
            own, capabilities = inputs - row * layout.mate_count, neighbours.alone(layout, blank)[0].capabilities
        end = own if settings.features == "raw" else own - distribution.size - HISTORY
        found.append(Sizes(inputs, distribution.scores, range(end - capabilities, end), own, row))

    jax.eval_shape(measure)
    return found[0]


def _inputs(
    layout: Layout,
    distribution: ActionDistribution,
    settings: NetSettings,
    history: History,
    observation: Float[Array, "*batch size"],
) -> tuple[History, Inputs]:
    rows = None
    if settings.name == "graph":
        rows = mate_rows(layout, observation, settings.features, settings.capabilities == "shown")
        layout, observation = neighbours.alone(layout, observation)
    if settings.features != "raw":
        history, observation = derive(layout, distribution, history, observation, fine=settings.features == "fine")
    if rows is None:
        return history, observation
    return history, jnp.concatenate([observation, rows.reshape(*rows.shape[:-2], -1)], axis=-1)


def _describe(env: Env) -> str:
    return ", ".join(f"{slot.name}{list(slot.shape)}" for slot in env.layout.slots)
