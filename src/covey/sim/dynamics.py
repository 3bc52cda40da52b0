"""How a kind of robot moves and senses. Another kind of robot is one more frozen dataclass with these methods."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

if TYPE_CHECKING:
    from covey.sim.control.compensation import Estimate, Sent
    from covey.sim.disturbances import DisturbanceSample
    from covey.sim.world import World

    Noise = DisturbanceSample | None

Poses = Float[Array, "*batch robots 3"]
Pairs = Float[Array, "robots 2"]
Limit = Callable[[Pairs], Pairs]  # from the targets that robots want to those that a task allows
Readings = dict[str, Float[Array, "robots size"]]


class Safety(NamedTuple):
    """The safety counts of an episode so far, each an integer.

    Attributes:
        too_close: Pairs of robots that were closer than the testbed allows, summed over ticks.
        outside: Robots whose centre was outside the arena, summed over ticks.
        guarded: Robots that the guard held still, summed over ticks.
        invalid_actions: Robots that stood still because their action was invalid, summed over time steps.
        touching: Robots that touched a solid, summed over ticks. It is `None` in a task without solids.
    """

    too_close: Int[Array, "*batch"]
    outside: Int[Array, "*batch"]
    guarded: Int[Array, "*batch"]
    invalid_actions: Int[Array, "*batch"]
    touching: Int[Array, "*batch"] | None = None

    @classmethod
    def clean(cls, batch: tuple[int, ...] = (), solids: Array | None = None) -> "Safety":
        return cls(*jnp.zeros((4 if solids is None else 5, *batch), jnp.int32))

    def plus(self, other: "Safety") -> "Safety":
        return jax.tree.map(jnp.add, self, other)

    @property
    def counts(self) -> dict[str, Int[Array, "*batch"]]:
        return {kind: count for kind, count in self._asdict().items() if count is not None}

    @property
    def violations(self) -> dict[str, Int[Array, "*batch"]]:
        counts = {"too_close": self.too_close, "outside": self.outside, "touching": self.touching}
        return {kind: count for kind, count in counts.items() if count is not None}


class Motion(NamedTuple):
    poses: Poses
    safety: Safety
    path: Float[Array, "*batch ticks robots 3"] | None  # the poses after each tick, if they were asked for
    sent: "Sent | None" = None  # the commands still in flight, if the world is disturbed
    robot_state: Any = None
    estimate: "Estimate | None" = None  # if the world compensates for its disturbances


class Testbed(NamedTuple):
    """The limits of an experiment on real robots."""

    robots: int
    seconds: int


class Dynamics(Protocol):
    dt: ClassVar[float]  # the seconds in a tick
    arena: ClassVar[tuple[float, float]]  # half of its width and height
    outline: ClassVar[Float[np.ndarray, "2 corners 2"]]  # polygons under and over the round body, in body radii
    testbed: ClassVar[Testbed | None]  # None if no script can be exported

    def check(self, world: "World", sensors: Sequence[str]) -> None:
        """Raise if the settings ask for something that these robots cannot do."""

    def kernel(self, world: "World", robots: int) -> str: ...

    def init(self, poses: Poses) -> Any:
        """The robots' initial state other than their poses, which tasks see as `now.robot_state`."""

    def targets(self, world: "World", poses: Poses, moves: Pairs, stride: Array, ticks: int, limit: Limit) -> Pairs:
        """What `step` takes: waypoints, velocities or changes of velocity. A robot does nothing if they are NaN."""
        ...

    def step(
        self,
        world: "World",
        poses: Poses,
        robot_state: Any,
        targets: Pairs,
        ticks: int,
        record: bool,
        noise: "Noise",
        solids: Array | None,
    ) -> Motion: ...

    def sense(
        self, world: "World", sensors: Sequence[str], path: Poses, obstacles: Array, key: PRNGKeyArray
    ) -> Readings:
        """The readings at the end of a path."""
        ...
