"""The Robotarium's differential-drive robots, behind the interface that environments use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from covey.sim import kernel as native
from covey.sim.constants import (
    ARENA,
    ARROW,
    TESTBED_ROBOTS,
    TESTBED_SECONDS,
    TICK,
    TOP_SPEED,
    WAYPOINT_BOX,
    WHEELS,
)
from covey.sim.disturbances import DisturbanceSample
from covey.sim.drive import drive
from covey.sim.dynamics import Limit, Motion, Pairs, Poses, Readings, Testbed
from covey.sim.motion import direction, wrap
from covey.sim.sensors import encoders, gyro, noisy, ranges
from covey.sim.world import World

MAX_TURN = np.pi / 2  # in a time step, with velocity actions
Noise = DisturbanceSample | None


@dataclass(frozen=True)
class Robotarium:
    waypoint_box: tuple[float, float] = WAYPOINT_BOX

    dt: ClassVar[float] = TICK
    arena: ClassVar[tuple[float, float]] = ARENA
    outline: ClassVar[np.ndarray] = np.array([WHEELS, ARROW])
    testbed: ClassVar[Testbed | None] = Testbed(TESTBED_ROBOTS, TESTBED_SECONDS)

    def check(self, world: World, sensors: Sequence[str]) -> None:
        """Every setting applies."""

    def kernel(self, world: World, robots: int) -> str:
        return native.kernel(world, robots)

    def init(self, poses: Poses) -> None:
        """A robot's only state is its pose."""

    def targets(self, world: World, poses: Poses, moves: Pairs, stride: Array, ticks: int, limit: Limit) -> Pairs:
        def waypoints(moves: Pairs) -> Pairs:
            box = jnp.asarray(self.waypoint_box)
            return limit(jnp.clip(poses[:, :2] + stride[..., None] * moves, -box, box))

        if world.actions != "velocity":
            return waypoints(moves)
        # A robot drives no further than to a waypoint along its arc's chord, so that the task's limits still bind.
        (ahead, turn), seconds = moves.T, ticks * TICK
        chord = jnp.column_stack(direction(wrap(poses[:, 2] + turn * MAX_TURN / 2)))
        allowed = ((waypoints(ahead[:, None] * chord) - poses[:, :2]) * chord).sum(axis=1)
        return jnp.column_stack([jnp.clip(allowed / seconds, -TOP_SPEED, TOP_SPEED), turn * MAX_TURN / seconds])

    def step(
        self,
        world: World,
        poses: Poses,
        robot_state: None,
        targets: Pairs,
        ticks: int,
        record: bool,
        noise: Noise,
        solids: Array | None,
    ) -> Motion:
        return drive(world, poses, targets, ticks, record, noise, solids)

    def sense(self, world: World, sensors: Sequence[str], path: Poses, obstacles: Array, key: PRNGKeyArray) -> Readings:
        keys = jax.random.split(key, 3)
        read = {
            "ranges": lambda: noisy(ranges(path[-1], obstacles, world.ray_spread), world, keys[0]),
            "encoders": lambda: encoders(path, world, keys[1]),
            "gyro": lambda: gyro(path, keys[2]),
        }
        return {name: read[name]() for name in read if name in sensors}
