"""How robots differ: each has a row of capabilities, drawn when an episode starts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.tasks.fields import Field, Kind, cyclic_order

Visibility = Literal["hidden", "own", "full"]
Rows = Sequence[Sequence[float]]


class Team(ABC):
    @abstractmethod
    def draw(self, key: PRNGKeyArray, robots: int) -> Float[Array, "robots traits"]: ...

    @abstractmethod
    def bounds(self) -> tuple[Sequence[float], Sequence[float]]:
        """The least and the greatest value of each trait."""

    def show(self, capabilities: Float[Array, "robots traits"], visibility: Visibility) -> dict[str, Field]:
        """What a robot sees: nothing, its own row, or its own and then its team-mates'."""
        if visibility == "hidden":
            return {}
        order = cyclic_order(len(capabilities))
        rows = capabilities[order if visibility == "full" else order[:, :1]]
        low, high = (tuple(map(float, bound)) for bound in self.bounds())
        return {"capabilities": Field(Kind.CAPABILITIES, rows, low, high)}


@dataclass(frozen=True)
class CapabilitySet(Team):
    """Rows from a list. In order, the team is split into equal runs, one for each row; `sampled`, each robot draws."""

    rows: Rows
    sampled: bool = False

    def draw(self, key: PRNGKeyArray, robots: int) -> Float[Array, "robots traits"]:
        rows = np.asarray(self.rows, float)
        if self.sampled:
            return jnp.asarray(rows)[jax.random.randint(key, (robots,), 0, len(rows))]
        return jnp.asarray(rows[np.arange(robots) * len(rows) // robots])

    def bounds(self) -> tuple[Sequence[float], Sequence[float]]:
        return np.min(self.rows, axis=0), np.max(self.rows, axis=0)


@dataclass(frozen=True)
class Distribution(Team):
    """Each trait of each robot is uniform between its bounds."""

    low: Sequence[float]
    high: Sequence[float]

    def draw(self, key: PRNGKeyArray, robots: int) -> Float[Array, "robots traits"]:
        return jax.random.uniform(key, (robots, len(self.low)), float, jnp.asarray(self.low), jnp.asarray(self.high))

    def bounds(self) -> tuple[Sequence[float], Sequence[float]]:
        return self.low, self.high


def classes(count: int, sampled: bool = False) -> Team:
    """A one-hot class for each robot."""
    return CapabilitySet(np.eye(count).tolist(), sampled)


def ids(robots: int) -> Team:
    """A one-hot of each robot's index."""
    return classes(robots)
