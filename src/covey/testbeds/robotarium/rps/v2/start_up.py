"""The drive from the chargers to the start poses, which takes the official path under the same seed."""

import warnings
from collections.abc import Callable, Iterator
from math import dist, hypot, pi

import numpy as np

from covey.testbeds.robotarium.constants import ARENA, ROBOT
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities
from covey.testbeds.robotarium.rps.motion import DifferentialDrive
from covey.testbeds.robotarium.rps.v2.barrier_certificates import create_uni_barrier_certificate
from covey.testbeds.robotarium.rps.v2.controllers import create_pose_controller_hybrid
from covey.testbeds.robotarium.rps.v2.misc import create_at_pose, generate_random_poses

# A robot that has not moved this far in this many ticks is stuck, and heads for a random pose nearby.
PROGRESS, PATIENCE, DETOUR = 0.1, 150, 0.25
# The start-up's barrier keeps the points this far ahead of two robots this far apart.
REACH, RADIUS = 0.05, 0.25


def start_up_ticks(chargers: Poses, goals: Poses, most: int) -> int | None:
    """Simulate a start-up apart from any Robotarium. The answer is None if it has not finished after `most` ticks."""
    poses, drive, ticks = chargers.copy(), DifferentialDrive(ROBOT.wheel_base), 0
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for ticks, commands in enumerate(start_up_commands(poses.copy, goals), 1):
            if ticks > most:
                return None
            drive.move(poses, np.zeros_like(poses[:2]) if commands is None else commands)
    return ticks


def start_up_commands(get_poses: Callable[[], Poses], goals: Poses) -> Iterator[Velocities | None]:
    """Each tick's commands, of which the first tick has none. It never ends if the barrier blocks the robots."""
    poses, barrier, at_pose = get_poses(), create_uni_barrier_certificate(), create_at_pose(0.05, 0.2)
    robots = poses.shape[1]
    # One controller serves the team and single robots, and forgets its phases whenever the count changes.
    control = create_pose_controller_hybrid(
        angular_velocity_limit=pi / 3, position_error=0.05, position_epsilon=0.03, rotation_error=0.1
    )
    marks, since, detouring = poses[:2].T.tolist(), [0] * robots, [False] * robots
    detours = generate_random_poses(robots, spacing=0.4, width=2.75, height=1.75)
    yield None
    done, tick = at_pose(poses, goals)[0], 0
    while not done:
        poses = get_poses()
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
                upper = np.minimum(np.add(place, DETOUR), ARENA.half)
                lower = np.maximum(np.add(place, -DETOUR), np.negative(ARENA.half))
                since[i], detours[:, i] = tick, np.random.uniform([*upper, -pi], [*lower, pi])
        yield barrier(commands, poses)
        tick += 1
