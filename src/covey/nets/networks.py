"""The networks that `--net` names. All robots share one, and each has its own hidden state."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import equinox as eqx
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float
from numpy.random import Generator

from covey.nets.layers import GRU, Head, Hidden, Stack

Inputs = Float[Array, "*batch inputs"]
Embedding = Float[Array, "*batch width"]


@dataclass(frozen=True, kw_only=True)
class NetSettings:
    name: Literal["mlp", "rnn"] = "rnn"
    width: Annotated[int, Interval(ge=1, le=4096)] = 32
    depth: Annotated[int, Interval(ge=1, le=8)] = 1
    head_depth: Annotated[int, Interval(ge=0, le=8)] = 0
    layer_norm: bool = False
    features: Literal["derived", "fine", "raw"] = "derived"


class Network(eqx.Module):
    """Inputs to an embedding, which a critic may share, and the embedding to a score for each action."""

    encoder: Stack
    decoder: Head

    def __init__(self, rng: Generator, settings: NetSettings, inputs: int, actions: int) -> None:
        self.encoder = Stack(rng, [inputs, *[settings.width] * settings.depth], settings.layer_norm)
        self.decoder = Head(rng, settings.width, settings.head_depth, actions, gain=0.01)

    @abstractmethod
    def start(self, batch: tuple[int, ...]) -> Hidden: ...

    @abstractmethod
    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        """An embedding can stand in for the hidden state that came with it, so a learner need keep only one."""

    @abstractmethod
    def unroll(self, hidden: Hidden, inputs: Inputs, first: Bool[Array, "time *batch"]) -> Embedding:
        """What `step` gives at each time, starting afresh at the `first` input of each episode."""


class MLP(Network):
    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, 0))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        return hidden, self.encoder(inputs)

    def unroll(self, hidden: Hidden, inputs: Inputs, first: Bool[Array, "time *batch"]) -> Embedding:
        return self.encoder(inputs)


class RNN(Network):
    gru: GRU

    def __init__(self, rng: Generator, settings: NetSettings, inputs: int, actions: int) -> None:
        super().__init__(rng, settings, inputs, actions)
        self.gru = GRU(rng, settings.width)

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, len(self.gru.candidate_bias)))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        hidden = self.gru(hidden, self.encoder(inputs))
        return hidden, hidden

    def unroll(self, hidden: Hidden, inputs: Inputs, first: Bool[Array, "time *batch"]) -> Embedding:
        return self.gru.unroll(hidden, self.encoder(inputs), first)


NETWORKS: dict[str, Callable[..., Network]] = {"mlp": MLP, "rnn": RNN}
