"""Differential-drive robots in an arena, behind the interface that environments use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from covey.sim import kernel as native
from covey.sim.arena import ROBOTARIUM_ARENA, Arena
from covey.sim.control.parameters import parameters_of
from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions, Limit, Motion, Pairs, Poses, Readings
from covey.sim.motion import direction, wrap
from covey.sim.robots import ARROW, ROBOTARIUM_ROBOT, TICK, WHEELS, Robot
from covey.sim.safety import Active
from covey.sim.sensors import encoders, gyro, noisy, ranges
from covey.sim.world import World

MAX_TURN = np.pi / 2  # the largest turn in a time step, with velocity actions


@dataclass(frozen=True)
class Wheeled:
    robot: Robot = ROBOTARIUM_ROBOT
    arena: Arena = ROBOTARIUM_ARENA
    waypoints_within: Arena | None = None  # by default, the arena less a margin

    dt: ClassVar[float] = TICK
    outline: ClassVar[np.ndarray] = np.array([WHEELS, ARROW])
    collides: ClassVar[bool] = True

    @property
    def view(self) -> Arena:
        return self.arena

    @property
    def waypoint_box(self) -> Arena:
        return self.waypoints_within or self.arena.inset(parameters_of(self.robot).waypoint_margin)

    def loop(self, world: World) -> ControlLoop:
        return ControlLoop(world, self.robot, self.arena)

    def check(self, world: World, sensors: Sequence[str], si_units: bool) -> None:
        """Every setting applies."""

    def kernel(self, world: World, robots: int) -> str:
        return "native" if native.usable(world, native.library(self.loop(world), robots)) else "jax"

    def describe(self, world: World, robots: int) -> tuple[str, str]:
        words = f"barrier {world.barrier}, control {world.control}, {self.kernel(world, robots)} kernel"
        reason = world.kernel == "auto" and native.library(self.loop(world), robots).why_unavailable()
        return words, f"The native kernel was not used: {reason}." if reason else ""

    def init(self, poses: Poses) -> None:
        """A robot's only state is its pose."""

    def targets(self, world: World, poses: Poses, moves: Pairs, stride: Array, ticks: int, limit: Limit) -> Pairs:
        def waypoints(moves: Pairs) -> Pairs:
            box = jnp.asarray(self.waypoint_box.half)
            return limit(jnp.clip(poses[:, :2] + stride[..., None] * moves, -box, box))

        if world.actions != "velocity":
            return waypoints(moves)
        # A robot drives no further than to a waypoint along its arc's chord, so that the task's limits still bind.
        (ahead, turn), seconds = moves.T, ticks * TICK
        chord = jnp.column_stack(direction(wrap(poses[:, 2] + turn * MAX_TURN / 2)))
        allowed = ((waypoints(ahead[:, None] * chord) - poses[:, :2]) * chord).sum(axis=1)
        speed = jnp.clip(allowed / seconds, -self.robot.max_speed, self.robot.max_speed)
        return jnp.column_stack([speed, turn * MAX_TURN / seconds])

    def step(
        self, world: World, poses: Poses, state: None, targets: Pairs, ticks: int, record: bool, conditions: Conditions
    ) -> Motion:
        return drive(self.loop(world), poses, targets, ticks, record, conditions)

    def sense(
        self, world: World, sensors: Sequence[str], path: Poses, obstacles: Array, active: Active, key: PRNGKeyArray
    ) -> Readings:
        robot, keys = self.robot, jax.random.split(key, 3)
        read = {
            "ranges": lambda: noisy(
                robot, ranges(robot, path[-1], obstacles, world.ray_spread, active), world, keys[0]
            ),
            "encoders": lambda: encoders(robot, path, world, keys[1]),
            "gyro": lambda: gyro(path, keys[2]),
        }
        return {name: read[name]() for name in read if name in sensors}
