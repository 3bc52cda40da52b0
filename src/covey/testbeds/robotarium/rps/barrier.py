"""The barrier certificate of both versions. NumPy defines it, and C++ runs it where there is a compiler."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from jaxtyping import Float

from covey.testbeds.robotarium.rps import kernel
from covey.testbeds.robotarium.rps.arrays import Points, Poses, Velocities
from covey.testbeds.robotarium.rps.geometry import ahead_of, to_planar, to_unicycle
from covey.testbeds.robotarium.rps.qp import nearest

_ANGLES = np.pi / 4 * np.arange(8)
SIDES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).round(16)  # the outward normals of an octagon


def stopped(robots: int) -> Velocities:
    """What a barrier answers when its problem has no solution."""
    # Scripts look for the words "QP failed".
    warnings.warn("The barrier's QP failed, so every robot stops: no velocities are safe, or one is NaN.", stacklevel=3)
    return np.zeros((2, robots))


def wall_bounds(points: Points, walls: Any, radius: float, gain: float) -> Float[np.ndarray, "robots 4"]:
    """The greatest speeds towards the right, top, left and bottom walls."""
    (left, right, bottom, top), (x, y) = walls[:4], points
    return 0.4 * gain * (np.array([right - x, top - y, x - left, y - bottom]).T - radius / 2) ** 3


@dataclass(frozen=True)
class Barrier:
    radius: float
    gain: float
    unsafe_gain: float  # for a pair that is already within the radius
    speeds: tuple[float, float] | None = None  # the distance of the octagon's sides, and that of its right side
    reach: float = 0.0  # it steers the point this far ahead of a unicycle, or with 0 a single integrator
    walls: Any = None  # left, right, bottom, top

    def __call__(self, wanted: Velocities, states: Points | Poses) -> Velocities | None:
        """The safe velocities that are nearest to those wanted, or None if there are none."""
        if (library := kernel.library()) is None:
            return self.in_numpy(wanted, states)
        buffers = self._buffers(wanted.shape[1])
        if self.walls is not None:
            buffers.settings[6:] = self.walls[:4]  # a script may move them between calls
        buffers.velocities[...], buffers.poses[: len(states)] = wanted, states
        return buffers.velocities.copy() if library.barrier(*buffers.arguments) else None

    @cached_property
    def _buffers(self) -> Callable[[int], kernel.Buffers]:
        """Those for a number of robots."""
        speeds = self.speeds or (np.nan, np.nan)
        settings = [self.radius, self.gain, self.unsafe_gain, *speeds, self.reach, *[np.nan] * 4]
        return cache(partial(kernel.Buffers, settings))

    def in_numpy(self, wanted: Velocities, states: Points | Poses) -> Velocities | None:
        points = ahead_of(states, self.reach) if self.reach else states
        planar = to_planar(wanted, states[2], self.reach) if self.reach else wanted
        if (safe := nearest(planar.T.ravel(), *self.constraints(points))) is None:
            return None
        safe = safe.reshape(-1, 2).T
        return to_unicycle(safe, states[2], self.reach) if self.reach else safe

    def constraints(
        self, points: Points
    ) -> tuple[Float[np.ndarray, "constraints variables"], Float[np.ndarray, " constraints"]]:
        """The rows and bounds, for velocities in the order x0, y0, x1, y1 and so on."""
        robots = points.shape[1]
        signs, octagons, boxes = _patterns(robots)
        apart = signs @ points.T
        h = (apart * apart).sum(axis=1) - self.radius**2
        rows = [(-2 * signs[:, :, None] * apart[:, None]).reshape(-1, 2 * robots)]
        bounds = [np.where(h < 0, self.unsafe_gain, self.gain) * h**3]
        if self.walls is not None:
            rows.append(boxes)
            bounds.append(wall_bounds(points, self.walls, self.radius, self.gain).ravel())
        if self.speeds:
            rows.append(octagons)
            bounds.append(np.array([self.speeds[1], *[self.speeds[0]] * 7] * robots))
        return np.concatenate(rows), np.concatenate(bounds)


@cache
def _patterns(robots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    each, (first, second) = np.eye(robots), np.triu_indices(robots, 1)
    return each[first] - each[second], np.kron(each, SIDES), np.kron(each, SIDES[::2])
