"""The disturbances of `covey.sim.disturbances`, for one experiment in NumPy."""

from collections import deque

import numpy as np

from covey.sim.presets import DISTURBANCES, Disturbances
from covey.testbeds.robotarium.constants import BODY_DIAMETER
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities

NOISE_TICKS = 30  # a script has no time steps, so one draw of action noise lasts about a second


class Disturbance:
    """It has its own generator, so that the script's random numbers are the same with and without it."""

    def __init__(self, settings: Disturbances, seed: int | list[int], robots: int) -> None:
        self._random = np.random.default_rng(seed)
        drawn = dict(zip(DISTURBANCES, self._random.random(len(DISTURBANCES)), strict=True))
        size = {name: getattr(settings, name) * (drawn[name] if name in settings.drawn else 1) for name in drawn}
        latency = settings.latency_ticks
        if "latency_ticks" in settings.drawn:
            latency = int((latency + 1) * drawn["latency_ticks"])
        self.gains = 1 + size["wheel_error"] * self._random.uniform(-1, 1, (2, robots))  # of the left and right wheels
        self._action_noise, self._offset = size["action_noise"], np.zeros((2, robots))
        self._pose_noise = size["pose_noise"] * np.array([[1], [1], [1 / BODY_DIAMETER]])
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
        seen[2] = np.arctan2(np.sin(seen[2]), np.cos(seen[2]))
        return seen
