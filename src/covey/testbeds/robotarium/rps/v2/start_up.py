"""The drive from the chargers to the start poses, which takes the official path under the same seed."""

import warnings
from dataclasses import dataclass
from math import dist, hypot, pi
from typing import Any

import numpy as np

from covey.testbeds.robotarium.constants import ARENA, WHEEL_BASE
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities
from covey.testbeds.robotarium.rps.geometry import ahead_of
from covey.testbeds.robotarium.rps.motion import Motion
from covey.testbeds.robotarium.rps.v2.barrier_certificates import create_uni_barrier_certificate
from covey.testbeds.robotarium.rps.v2.controllers import create_pose_controller_hybrid
from covey.testbeds.robotarium.rps.v2.misc import create_at_pose, generate_random_poses

# A robot that has not moved this far in this many ticks is stuck, and heads for a random pose nearby.
PROGRESS, PATIENCE, DETOUR = 0.1, 150, 0.25
# The start-up's barrier keeps the points this far ahead of two robots this far apart.
REACH, RADIUS = 0.05, 0.25


@dataclass(frozen=True)
class StartUp:
    """One that a script skipped, which can be simulated apart from its testbed."""

    chargers: Poses
    goals: Poses

    @property
    def crowded(self) -> bool:
        """Whether two goals are so close that the barrier would let no robot pass between them."""
        points = ahead_of(self.goals, REACH)
        first, second = np.triu_indices(points.shape[1], 1)
        return bool((np.hypot(*(points[:, first] - points[:, second])) < 2 * RADIUS).any())

    def ticks(self, most: int) -> int | None:
        """None if it has not finished after `most`."""
        robots = _Robots(self.chargers.copy(), most)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                drive_to(robots, self.goals)
        except TimeoutError:
            return None
        return robots.ticks


class _Robots:
    """As much of a testbed as the start-up needs."""

    def __init__(self, poses: Poses, most: int) -> None:
        self.number_of_robots, self.ticks, self._most = poses.shape[1], 0, most
        self._poses, self._velocities = poses, np.zeros((2, self.number_of_robots))
        self._motion = Motion(self.number_of_robots, WHEEL_BASE)

    def get_poses(self) -> Poses:
        return self._poses.copy()

    def set_velocities(self, ids: Any, velocities: Velocities) -> None:
        self._velocities = velocities

    def step(self) -> None:
        if self.ticks == self._most:
            raise TimeoutError
        self.ticks += 1
        self._motion(self._poses, self._velocities)


def drive_to(testbed: Any, goals: Poses) -> None:
    """It never returns if the barrier keeps the robots from their goals."""
    robots, barrier, at_pose = testbed.number_of_robots, create_uni_barrier_certificate(), create_at_pose(0.05, 0.2)
    # One controller serves the team and single robots, and forgets its phases whenever the count changes.
    control = create_pose_controller_hybrid(
        angular_velocity_limit=pi / 3, position_error=0.05, position_epsilon=0.03, rotation_error=0.1
    )
    poses = testbed.get_poses()
    marks, since, detouring = poses[:2].T.tolist(), [0] * robots, [False] * robots
    detours = generate_random_poses(robots, spacing=0.4, width=2.75, height=1.75)
    testbed.step()
    done, tick = at_pose(poses, goals)[0], 0
    while not done:
        poses = testbed.get_poses()
        commands, (done, arrived) = control(poses, goals), at_pose(poses, goals)
        # The official start-up takes the flags of arrival for indices, so it passes over only robots 0 and 1.
        passed_over = set(arrived.tolist())
        for i, place in enumerate(poses[:2].T.tolist()):
            if i in passed_over:
                continue
            own, moved, late = slice(i, i + 1), dist(marks[i], place), tick - since[i] > PATIENCE
            if detouring[i]:
                commands[:, own] = control(poses[:, own], detours[:, own])
                detouring[i] = moved <= PROGRESS
                stuck = detouring[i] and late
            else:
                detouring[i] = stuck = late and moved < PROGRESS
                if not stuck and (moved > PROGRESS or hypot(*control(poses[:, own], goals[:, own]).flat) <= 0.1):
                    since[i], marks[i] = tick, place
            if stuck:
                upper, lower = (
                    np.minimum(np.add(place, DETOUR), ARENA),
                    np.maximum(np.add(place, -DETOUR), np.negative(ARENA)),
                )
                since[i], detours[:, i] = tick, np.random.uniform([*upper, -pi], [*lower, pi])
        testbed.set_velocities(np.arange(robots), barrier(commands, poses))
        testbed.step()
        tick += 1
