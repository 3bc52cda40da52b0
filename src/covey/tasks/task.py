"""The interface that every task fills in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Generic, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from covey.errors import CoveyError
from covey.sim.robot import MOST_ROBOTS, WAYPOINT_BOX
from covey.tasks.fields import Field
from covey.tasks.shapes import PALETTE, Shapes
from covey.tasks.steering import MOVES
from covey.tasks.teams import Team, Visibility, ids

MOST_HORIZON = 10_000
Horizon = Annotated[int, Interval(ge=1, le=MOST_HORIZON)]
State = TypeVar("State")


class Moment(NamedTuple, Generic[State]):
    """An episode between two decisions."""

    poses: Float[Array, "robots 3"]
    capabilities: Float[Array, "robots traits"]
    state: State  # the task's own

    @property
    def positions(self) -> Float[Array, "robots 2"]:
        return self.poses[..., :2]


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[State]):
    """Rules, as pure JAX functions. The fields are the task's options, and the docstring's first line its summary."""

    name: ClassVar[str]
    headline: ClassVar[str]  # the metric that is its score
    idle_score: ClassVar[float] = 0.0  # of a team that does nothing
    published: ClassVar[dict[str, float]] = {}  # the best published results, with the default options
    ticks: ClassVar[int] = 30  # in a decision
    actions: ClassVar[int] = len(MOVES)

    robots: Annotated[int, Interval(ge=1, le=MOST_ROBOTS)]
    horizon: Horizon
    visibility: Visibility = "hidden"

    def lineup(self) -> Team:
        """How the robots differ."""
        return ids(self.robots)

    @abstractmethod
    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        """The first poses and state of an episode."""

    def stride(self, now: Moment[State]) -> Float[ArrayLike, "*robots"]:
        """How far a move puts the waypoint."""
        return 0.2

    def waypoints(self, now: Moment[State], actions: Int[Array, " robots"]) -> Float[Array, "robots 2"]:
        box = jnp.asarray(WAYPOINT_BOX)
        return jnp.clip(
            now.positions + jnp.asarray(self.stride(now))[..., None] * jnp.asarray(MOVES)[actions], -box, box
        )

    def react(self, now: Moment[State]) -> Moment[State]:
        """What the rest of the world does in a decision, seeing the robots where they were before it."""
        return now

    @abstractmethod
    def advance(
        self, now: Moment[State], actions: Int[Array, " robots"], key: PRNGKeyArray
    ) -> tuple[Moment[State], Float[Array, "*robots"]]:
        """What happens once the robots have moved to `now.poses`, and the reward: each robot's, or one for all."""

    def ended(self, now: Moment[State]) -> Bool[Array, ""]:
        """A true ending. The time limit is not the task's business."""
        return jnp.asarray(False)

    @abstractmethod
    def observe(self, now: Moment[State]) -> dict[str, Field]:
        """What each robot sees. Capabilities are appended according to `visibility`."""

    @abstractmethod
    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        """The episode's figures so far."""

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """A scripted team's actions. It may see the whole state, which a policy cannot."""
        raise CoveyError(f"The task {self.name} has no scripted expert.")

    @abstractmethod
    def scene(self, now: Moment[State]) -> list[Shapes]:
        """Everything to draw but the arena and the robots."""

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        """Of the robots and their trails."""
        return jnp.asarray(PALETTE[np.arange(self.robots) % len(PALETTE)])

    def to_all(self, values: Shaped[ArrayLike, "..."]) -> Shaped[Array, "robots ..."]:
        """The same values for every robot."""
        return jnp.broadcast_to(values, (self.robots, *jnp.shape(values)))
