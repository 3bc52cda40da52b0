"""A tick of motion, and the disturbances of `covey.sim.disturbances`, for one experiment."""

from collections import deque
from math import atan2, cos, sin

import numpy as np

from covey.sim.presets import DISTURBANCES, Disturbances
from covey.sim.robots import TICK
from covey.testbeds.robotarium.constants import ROBOT
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities
from covey.testbeds.robotarium.rps.geometry import wrap

WHEEL_LIMIT = ROBOT.max_speed / ROBOT.wheel_radius
SUM_AND_DIFFERENCE = np.array([[1.0, 1], [-1, 1]])
NOISE_TICKS = 30  # a script has no time steps, so one draw of action noise lasts about a second


class DifferentialDrive:
    """It rounds as the official simulator does, which decides whether a held command is past the wheel limit."""

    def __init__(self, wheel_base: float) -> None:
        self.wheel_base, self._to_rims = wheel_base, np.array([[2], [wheel_base]])
        self._from_wheels = ROBOT.wheel_radius / self._to_rims

    def move(self, poses: Poses, asked: Velocities) -> Velocities:
        """Move the poses in place, and return the velocities that the wheels allowed.

        For up to about ten robots, this loop is quicker than NumPy's calls.
        """
        base, radius, limit = self.wheel_base, ROBOT.wheel_radius, WHEEL_LIMIT
        to_wheel, to_speed, to_turn, columns = 1 / (2 * radius), radius / 2, radius / base, []
        for x, y, heading, v, w in zip(*poses.tolist(), *asked.tolist(), strict=True):
            left, right = to_wheel * (2.0 * v - base * w), to_wheel * (2.0 * v + base * w)
            left = limit if left > limit else left if left > -limit else -limit
            right = limit if right > limit else right if right > -limit else -limit
            v, w = to_speed * (left + right), to_turn * (right - left)
            travel, turned = TICK * v, heading + TICK * w
            columns += x + travel * cos(heading), y + travel * sin(heading), atan2(sin(turned), cos(turned)), v, w
        moved = np.fromiter(columns, float).reshape(-1, 5).T
        poses[...] = moved[:3]
        return moved[3:]

    def limited(self, velocities: Velocities) -> Velocities:
        """Each wheel is clipped on its own, which bends the path."""
        return self.from_wheels(np.minimum(np.maximum(self.to_wheels(velocities), -WHEEL_LIMIT), WHEEL_LIMIT))

    def to_wheels(self, velocities: Velocities) -> Velocities:
        return 1 / (2 * ROBOT.wheel_radius) * SUM_AND_DIFFERENCE.T.dot(self._to_rims * velocities)

    def from_wheels(self, wheels: Velocities) -> Velocities:
        return self._from_wheels * SUM_AND_DIFFERENCE.dot(wheels)


class DisturbanceModel:
    """One experiment's disturbances. They have their own generator, so the script's random numbers do not change."""

    def __init__(self, settings: Disturbances, seed: int | list[int], robots: int) -> None:
        self._random = np.random.default_rng(seed)
        drawn = dict(zip(DISTURBANCES, self._random.random(len(DISTURBANCES)), strict=True))
        size = {name: getattr(settings, name) * (drawn[name] if name in settings.drawn else 1) for name in drawn}
        latency = settings.latency_ticks
        if "latency_ticks" in settings.drawn:
            latency = int((latency + 1) * drawn["latency_ticks"])
        self.gains = 1 + size["wheel_error"] * self._random.uniform(-1, 1, (2, robots))  # of the left and right wheels
        self._action_noise, self._offset = size["action_noise"], np.zeros((2, robots))
        self._pose_noise = size["pose_noise"] * np.array([[1], [1], [1 / ROBOT.diameter]])
        self._sent, self._ticks = deque(np.zeros((latency, 2, robots))), 0

    def send(self, velocities: Velocities) -> Velocities:
        """Queue a command, and return the one that reaches the wheels in this tick."""
        if self._ticks % NOISE_TICKS == 0:
            self._offset = self._action_noise * self._random.standard_normal(velocities.shape)
        self._ticks += 1
        self._sent.append(velocities.copy())
        return self._sent.popleft() + self._offset

    def measure(self, poses: Poses) -> Poses:
        seen = poses + self._pose_noise * self._random.standard_normal(poses.shape)
        seen[2] = wrap(seen[2])
        return seen
