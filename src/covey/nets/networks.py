"""The networks that `--net` names. Each robot has its own hidden state."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Float, Int
from numpy.random import Generator

from covey.env import Env
from covey.nets.attention import Attention
from covey.nets.distributions import Scores
from covey.nets.features import Parts, mate_rows
from covey.nets.hyper import AdaptiveDecoder
from covey.nets.layers import GRU, DenseBlock, First, Head, Hidden, MinGRU
from covey.nets.neighbours import view
from covey.ranges import Choice
from covey.sim.robots import MAX_ROBOTS
from covey.tasks.fields import Layout

Inputs = Float[Array, "*batch inputs"]
Embedding = Float[Array, "*batch width"]
Width = Annotated[int, Interval(ge=1, le=4096)]


@dataclass(frozen=True, kw_only=True)
class NetSettings:
    name: str = "rnn"
    """The policy's network: `mlp`, `rnn`, `mingru`, `cash`, `graph` or the name of your own. The flag is `--net`."""
    core: str = "rnn"
    """The network that follows a `graph` network's attention: `mlp`, `rnn`, `mingru`, `cash` or your own
    `RobotNetwork`."""
    width: Annotated[Width, Choice(16, 32, 64)] = 32
    """The number of units in each layer."""
    depth: Annotated[int, Interval(ge=1, le=8)] = 1
    """The number of dense layers that encode the inputs."""
    head_depth: Annotated[int, Interval(ge=0, le=8)] = 0
    """The number of hidden layers in the policy's head and in the critic's."""
    layer_norm: bool = False
    """Whether each of the encoder's layers is followed by layer normalisation."""
    features: Literal["derived", "fine", "raw"] = "derived"
    """The network's inputs. `derived` features are computed from the observation's fields, such as a goal's position
    relative to the robot. `fine` adds a close-up of each place, for precise parking. `raw` is the flat observation."""
    mates: Literal["listed", "nearest"] = "listed"
    """The order in which the network reads team-mates: as the task lists them, or nearest first."""
    neighbours: Annotated[int, Interval(ge=0, le=MAX_ROBOTS)] = 0
    """The number of nearest team-mates that a `graph` network reads. At 0 it reads them all."""
    capabilities: Literal["shown", "hidden"] = "shown"
    """Whether the network gets the capabilities in the observation. `hidden` puts zeros in their place."""
    individual: bool = False
    """Whether each robot has its own weights. Otherwise the whole team shares one network."""
    squashed: bool = False
    """Whether a continuous action is the tanh of a Gaussian. Otherwise the Gaussian is clipped. With MASAC the default
    is true."""
    hyper_width: Width = 16
    """The number of units in each hidden layer of the `cash` network's hypernetworks."""
    hyper_depth: Annotated[int, Interval(ge=1, le=8)] = 3
    """The number of hidden layers in the `cash` network's hypernetworks."""
    hyper_layer_norm: bool = True
    """Whether each hidden layer of those hypernetworks is followed by layer normalisation."""
    # The network that `name` or `core` stands for, if that is a user's. This field is not a setting.
    user_network: Any = field(default=None, metadata={"setting": False})

    @property
    def network(self) -> "type[Network]":
        return self.network_named(self.name)

    def network_named(self, name: str) -> "type[Network]":
        return self.user_network if self.user_network and self.user_network.user_class.name == name else NETWORKS[name]

    @property
    def generated(self) -> bool:
        """Whether the decoder's weights come from CASH's hypernetworks."""
        return (self.core if self.name == "graph" else self.name) == "cash"


class Sizes(NamedTuple):
    inputs: int
    actions: int  # the number of outputs
    capabilities: range  # the indices of the inputs that hold capabilities
    action_mask: range  # the same for the action mask, if the task has one
    links: range  # the same for the ages of team-mates' messages, if the radio is limited
    own: int  # the number of inputs before the extra inputs
    row: int  # the size of the extra inputs' last axis, such as a team-mate's row in a graph network
    layout: Layout


class Network(eqx.Module):
    """Maps inputs to an embedding, which a critic may share, and the embedding to a score for each action."""

    any_team_size: ClassVar[bool] = False  # whether it reads every team-mate of a team of any size
    reads_observation: ClassVar[bool] = False  # whether its extra inputs are the observation itself

    @abstractmethod
    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None: ...

    @staticmethod
    def extra_inputs(
        settings: NetSettings, trained: Env, seen: Layout, parts: Parts, batch: tuple[int, ...]
    ) -> Array | None:
        """Return the inputs that replace the team-mates' features and follow the robot's own, or None to keep those."""
        return None

    @abstractmethod
    def start(self, batch: tuple[int, ...]) -> Hidden: ...

    @abstractmethod
    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]: ...

    @abstractmethod
    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        """Apply `step` along the time axis, clearing the state at the `first` input of each episode."""

    @abstractmethod
    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores: ...

    def independent_axes(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        """The leading axes of a batch `[..., robots]` whose rows the network could be given one at a time."""
        return batch

    def with_weights_of(self, donors: Int[Array, " robots"]) -> "Network":
        """Return the network in which robot i has the weights of robot `donors[i]`. Shared weights do not change."""
        return self


class EncoderDecoder(Network):
    encoder: DenseBlock
    decoder: Any

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        self.encoder = DenseBlock(rng, [sizes.inputs, *[settings.width] * settings.depth], settings.layer_norm)
        self.decoder = Head(rng, settings.width, settings.head_depth, sizes.actions, gain=0.01)

    def encode(self, inputs: Inputs) -> Embedding:
        return self.encoder(inputs)

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self.decoder(embedding)


class MLP(EncoderDecoder):
    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, 0))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        return hidden, self.encode(inputs)

    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        return self.start(inputs.shape[:-1]), self.encode(inputs)


class RNN(EncoderDecoder):
    cell: ClassVar[type[GRU | MinGRU]] = GRU

    gru: GRU | MinGRU

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        super().__init__(rng, settings, sizes)
        self.gru = self.cell(rng, settings.width)

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, self.encoder.layers[-1].bias.shape[-1]))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        hidden = self.gru(hidden, encoded := self.encode(inputs))
        return hidden, self.embed(hidden, encoded)

    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        hidden = self.gru.unroll(hidden, encoded := self.encode(inputs), first)
        return hidden, self.embed(hidden, encoded)

    def embed(self, hidden: Hidden, encoded: Embedding) -> Embedding:
        return hidden


class MinimalRNN(RNN):
    """A minimal GRU, and then a dense layer that reads both its state and the encoder's output."""

    cell = MinGRU

    readout: DenseBlock

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        super().__init__(rng, settings, sizes)
        self.readout = DenseBlock(rng, [2 * settings.width, settings.width])

    def embed(self, hidden: Hidden, encoded: Embedding) -> Embedding:
        return self.readout(jnp.concatenate([hidden, encoded], axis=-1))


class Cash(RNN):
    """CASH: an RNN that does not see capabilities, and a decoder that hypernetworks generate from all the inputs."""

    capabilities: range = eqx.field(static=True)

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        super().__init__(rng, settings, sizes._replace(inputs=sizes.inputs - len(sizes.capabilities)))
        self.capabilities = sizes.capabilities
        hyper = [sizes.inputs, *[settings.hyper_width] * settings.hyper_depth]
        self.decoder = AdaptiveDecoder(
            rng, hyper, settings.hyper_layer_norm, settings.width, settings.head_depth, sizes.actions
        )

    def encode(self, inputs: Inputs) -> Embedding:
        before, after = inputs[..., : self.capabilities.start], inputs[..., self.capabilities.stop :]
        return self.encoder(jnp.concatenate([before, after], axis=-1))

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self.decoder(embedding, inputs)


class Graph(Network):
    """Attention over the team-mates that a robot hears, and then any of the other networks."""

    any_team_size = True

    attention: Attention
    core: Network

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        self.attention = Attention(rng, sizes.own, sizes.row, settings.width)
        sizes = sizes._replace(inputs=sizes.own + self.attention.sizes[-1])
        self.core = settings.network_named(settings.core)(rng, settings, sizes)

    @staticmethod
    def extra_inputs(settings: NetSettings, trained: Env, seen: Layout, parts: Parts, batch: tuple[int, ...]) -> Array:
        read = seen.with_mates(min(settings.neighbours or seen.mate_count, seen.mate_count))
        parts = view(seen, read, parts, batch)
        return mate_rows(trained.world, read, parts, batch, settings.features, settings.capabilities == "shown")

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return self.core.start(batch)

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        return self.core.step(hidden, self.attention(inputs))

    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        return self.core.unroll(hidden, self.attention(inputs), first)

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self.core.scores(embedding, self.attention(inputs))


class Individual(Network):
    """A network for each robot. Robots are the last axis of every batch."""

    copies: Network  # with a leading axis of robots

    def __init__(self, networks: list[Network]) -> None:
        self.copies = jax.tree.map(lambda *each: jnp.stack(each), *networks)

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return self.copies.start(batch)

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        return self._each(type(self.copies).step, hidden, inputs)

    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        return self._each(lambda own, *arrays: own.unroll(*arrays, first[..., 0]), hidden, inputs)

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self._each(type(self.copies).scores, embedding, inputs)

    def independent_axes(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        return batch[:-1]

    def with_weights_of(self, donors: Int[Array, " robots"]) -> Network:
        return jax.tree.map(lambda weights: weights[donors], self)

    def _each(self, function: Callable[..., Any], first: Array, second: Array) -> Any:
        return jax.vmap(function, in_axes=(0, -2, -2), out_axes=-2)(self.copies, first, second)


NETWORKS: dict[str, type[Network]] = {"mlp": MLP, "rnn": RNN, "mingru": MinimalRNN, "cash": Cash, "graph": Graph}


def build(rng: Generator, settings: NetSettings, sizes: Sizes, robots: int) -> Network:
    if settings.individual:
        return Individual([settings.network(rng, settings, sizes) for _ in range(robots)])
    return settings.network(rng, settings, sizes)
