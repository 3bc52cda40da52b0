"""The wheels, and a tick of motion. NumPy defines it, and C++ runs it where there is a compiler."""

import numpy as np

from covey.testbeds.robotarium.constants import TICK, TOP_SPEED, WHEEL_RADIUS
from covey.testbeds.robotarium.rps import kernel
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities
from covey.testbeds.robotarium.rps.geometry import wrap

WHEEL_LIMIT = TOP_SPEED / WHEEL_RADIUS
SUM_AND_DIFFERENCE = np.array([[1.0, 1], [-1, 1]])


class Motion:
    """It rounds as the official simulator does, which decides whether a held command is past the wheel limit."""

    def __init__(self, robots: int, wheel_base: float) -> None:
        self._to_rims = np.array([[2], [wheel_base]])
        self._from_wheels = WHEEL_RADIUS / self._to_rims
        self._buffers = kernel.Buffers([TICK, WHEEL_RADIUS, wheel_base, WHEEL_LIMIT], robots)

    def __call__(self, poses: Poses, asked: Velocities) -> Velocities:
        """Move the poses in place, and return the velocities that the wheels allowed."""
        if (library := kernel.library()) is None:
            return self.in_numpy(poses, asked)
        buffers = self._buffers
        buffers.velocities[...], buffers.poses[...] = asked, poses
        library.move(*buffers.arguments)
        poses[...] = buffers.poses
        return buffers.velocities.copy()

    def in_numpy(self, poses: Poses, asked: Velocities) -> Velocities:
        moved = self.limited(asked)
        change, heading = TICK * moved, poses[2]
        travel = change[0] * np.exp(1j * heading)
        poses[0] += travel.real
        poses[1] += travel.imag
        poses[2] = wrap(heading + change[1])
        return moved

    def limited(self, velocities: Velocities) -> Velocities:
        """Each wheel is clipped on its own, which bends the path."""
        return self.from_wheels(np.minimum(np.maximum(self.to_wheels(velocities), -WHEEL_LIMIT), WHEEL_LIMIT))

    def to_wheels(self, velocities: Velocities) -> Velocities:
        return 1 / (2 * WHEEL_RADIUS) * SUM_AND_DIFFERENCE.T.dot(self._to_rims * velocities)

    def from_wheels(self, wheels: Velocities) -> Velocities:
        return self._from_wheels * SUM_AND_DIFFERENCE.dot(wheels)
