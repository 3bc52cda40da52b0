"""Critics and mixing networks. Only training uses them, so they are not saved with a policy."""

import math
from abc import abstractmethod
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator

from covey import fusion
from covey.env.signals import STATE
from covey.nets.layers import Dense, DenseBlock, Head
from covey.nets.networks import Embedding, Inputs
from covey.nets.policy import Policy

TeamInputs = Float[Array, "*batch robots inputs"]
TeamEmbedding = Float[Array, "*batch robots width"]
State = Float[Array, "*batch robots state"] | None  # privileged
EachRobot = Float[Array, "*batch robots"]
Mixer = Callable[[TeamInputs, EachRobot], Array]


def global_state(inputs: TeamInputs) -> Float[Array, "*batch state"]:
    """Concatenate every robot's inputs. This state holds only what some robot observes."""
    return inputs.reshape(*inputs.shape[:-2], -1)


class StateCritic(eqx.Module):
    """A critic in two stages, of which only the first reads the whole team. The second can be fused with the policy."""

    def of_team(self, inputs: TeamInputs, state: State = None) -> TeamEmbedding | None:
        return None

    @abstractmethod
    def value(
        self, inputs: Inputs, embedding: Embedding, of_team: Embedding | None = None
    ) -> Float[Array, "*batch"]: ...

    def __call__(self, inputs: TeamInputs, embedding: TeamEmbedding, state: State = None) -> EachRobot:
        return fusion.rowwise(self.value, embedding.shape[:-1], inputs, embedding, self.of_team(inputs, state))


class LocalCritic(StateCritic):
    """IPPO's critic, which values each robot from its own embedding.

    Build it as `LocalCritic(rng, policy)`. Calling it with `(inputs, embedding)` returns values `[..., robots]`.
    """

    head: Head
    direct: Dense | None  # a skip connection from the inputs, since CASH's embedding leaves out capabilities

    def __init__(self, rng: Generator, policy: Policy) -> None:
        width = policy.settings.width
        self.head = Head(rng, width, policy.settings.head_depth, 1, gain=1.0)
        self.direct = Dense(rng, policy.sizes.inputs, width, gain=1.0) if policy.settings.generated else None

    def value(self, inputs: Inputs, embedding: Embedding, of_team: Embedding | None = None) -> Float[Array, "*batch"]:
        if self.direct:
            embedding = jax.nn.relu(embedding + self.direct(inputs))
        return self.head(embedding)[..., 0]


class CentralCritic(StateCritic):
    """MAPPO's critic, which values each robot from the inputs of the whole team.

    It also reads the robot's embedding, which says whose value is meant and what that robot remembers. It is built and
    called as `LocalCritic` is. Given a rollout's `state` as a third argument, it reads the whole team's rows of that.
    """

    team: Dense
    own: Dense
    head: Head
    team_state: Dense | None
    own_state: Dense | None

    def __init__(self, rng: Generator, policy: Policy) -> None:
        width, shape = policy.settings.width, policy.side.env.signal_shapes.get(STATE)
        self.team = Dense(rng, policy.env.robots * policy.sizes.inputs, width, gain=1.0)
        self.own = Dense(rng, width, width)
        self.head = Head(rng, width, max(policy.settings.head_depth - 1, 0), 1, gain=1.0)
        self.team_state = Dense(rng, policy.env.robots * math.prod(shape[1:]), width, gain=1.0) if shape else None
        self.own_state = Dense(rng, math.prod(shape[1:]), width, gain=1.0) if shape else None

    def of_team(self, inputs: TeamInputs, state: State = None) -> TeamEmbedding:
        shared = fusion.rowwise(self.team, inputs.shape[:-2], global_state(inputs))[..., None, :]
        if state is not None and self.team_state and self.own_state:
            shared = shared + self.team_state(global_state(state))[..., None, :] + self.own_state(state)
        return jnp.broadcast_to(shared, (*inputs.shape[:-1], shared.shape[-1]))

    def value(self, inputs: Inputs, embedding: Embedding, of_team: Embedding | None = None) -> Float[Array, "*batch"]:
        return self.head(jax.nn.relu(self.own(embedding) + of_team))[..., 0]  # pyright: ignore[reportOperatorIssue]


class SumMixer(eqx.Module):
    """VDN: the team's value is the sum of its robots'."""

    def __call__(self, inputs: TeamInputs, values: EachRobot) -> Float[Array, "*batch"]:
        return values.sum(axis=-1)


class MonotonicMixer(eqx.Module):
    """QMIX: a network on the robots' values, whose weights come from the global state and are never negative."""

    trunks: list[DenseBlock]  # hypernetworks for the first weights, the second weights, and the last bias
    outputs: list[Dense]
    bias: Dense

    def __init__(self, rng: Generator, policy: Policy, width: int, hyper_width: int) -> None:
        robots, state = policy.env.robots, policy.env.robots * policy.sizes.inputs
        sizes = [(hyper_width, robots * width), (hyper_width, width), (width, 1)]
        self.trunks = [DenseBlock(rng, [state, hidden]) for hidden, _ in sizes]
        self.outputs = [Dense(rng, *size, gain=0.01) for size in sizes]
        self.bias = Dense(rng, state, width, gain=0.01)

    def __call__(self, inputs: TeamInputs, values: EachRobot) -> Float[Array, "*batch"]:
        return fusion.rowwise(self._mix, values.shape[:-1], global_state(inputs), values)

    def _mix(self, state: Float[Array, "*batch state"], values: EachRobot) -> Float[Array, "*batch"]:
        first, second, last_bias = (out(trunk(state)) for trunk, out in zip(self.trunks, self.outputs, strict=True))
        # The offset makes the mixer start as a sum. With weights of 0, no gradient would reach the robots' network.
        first, second = (jnp.abs(weights + second.shape[-1] ** -0.5) for weights in (first, second))
        hidden = jax.nn.elu((values[..., None] * first.reshape(*values.shape, -1)).sum(axis=-2) + self.bias(state))
        return (hidden * second).sum(axis=-1) + last_bias[..., 0]
