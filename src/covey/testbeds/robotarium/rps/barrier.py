"""The barrier certificates."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Annotated, Any

import numpy as np

from covey.testbeds.robotarium.rps import kernel
from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.geometry import ahead_of, to_planar, to_unicycle
from covey.testbeds.robotarium.rps.qp import nearest

_ANGLES = np.pi / 4 * np.arange(8)
SIDES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).round(16)  # the outward normals of an octagon


def stopped(robots: int) -> Velocities:
    """Warn that a barrier's problem has no solution, and return the velocities that stop every robot."""
    # Scripts look for the words "QP failed".
    warnings.warn("The barrier's QP failed, so every robot stops: no velocities are safe, or one is NaN.", stacklevel=3)
    return np.zeros((2, robots))


def wall_bounds(points: Points, walls: Any, radius: float, gain: float) -> Annotated[np.ndarray, "robots 4"]:
    """The greatest speeds towards the right, top, left and bottom walls."""
    (left, right, bottom, top), (x, y) = walls[:4], points
    return 0.4 * gain * (np.array([right - x, top - y, x - left, y - bottom]).T - radius / 2) ** 3


@dataclass(frozen=True)
class Certificate:
    """The certificate of both versions. NumPy defines it, and C++ runs it where there is a compiler."""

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
        """A function from the number of robots to the kernel's buffers, which it keeps."""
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
    ) -> tuple[Annotated[np.ndarray, "constraints variables"], Annotated[np.ndarray, "constraints"]]:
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


def robust_barrier(
    error: float, limit: float, base: float, wheel: float, reach: float, gain: float, radius: float, walls: Any = None
) -> Function:
    """Version 1's barrier that allows for an error in each wheel's speed.

    The variables are the velocities of the points ahead of the robots, each in its robot's frame.
    """
    from_wheels = wheel * np.array([[0.5, 0.5], [-reach / base, reach / base]])
    to_wheels, lever = np.linalg.inv(from_wheels), np.array([[1], [reach]])

    def certify(dxu: Velocities, x: Poses, obstacles: Points | None = None) -> Velocities:
        dxu, x = matched("velocities and poses", dxu, 2, x, 3)
        robots, points, cos, sin = x.shape[1], ahead_of(x, reach), np.cos(x[2]), np.sin(x[2])
        frames = np.array([[cos, -sin], [sin, cos]])
        fixed = np.empty((2, 0)) if obstacles is None else np.asarray(obstacles, float).reshape(2, -1)
        # Each robot is paired with every later robot and every obstacle.
        first, second = np.triu_indices(robots, 1, robots + fixed.shape[1])
        each = np.eye(robots + fixed.shape[1], robots)
        apart = points[:, first] - np.hstack([points, fixed])[:, second]
        pairs = -2 * np.einsum("pr,wp,wbr->prb", each[first] - each[second], apart, frames)
        margins = abs(error) * np.abs(pairs @ from_wheels).sum(axis=(1, 2))
        rows = [pairs.reshape(len(first), 2 * robots), np.kron(np.eye(robots), np.vstack([to_wheels, -to_wheels]))]
        bounds = [gain * ((apart**2).sum(axis=0) - radius**2) ** 3 - margins, np.full(4 * robots, limit)]
        if walls is not None:
            rows.append(np.einsum("kr,sw,wbr->ksrb", np.eye(robots), SIDES[::2], frames).reshape(-1, 2 * robots))
            bounds.append(wall_bounds(points, walls, radius, gain).ravel())
        safe = nearest((lever * dxu).T.ravel(), np.concatenate(rows), np.concatenate(bounds))
        if safe is None and walls is None:  # only the official barrier with a boundary goes on
            raise ValueError("No velocities satisfy the robust barrier. Keep the robots further apart.")
        return stopped(robots) if safe is None else safe.reshape(-1, 2).T / lever

    return certify


@cache
def _patterns(robots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    each, (first, second) = np.eye(robots), np.triu_indices(robots, 1)
    return each[first] - each[second], np.kron(each, SIDES), np.kron(each, SIDES[::2])
