"""The testbed's rejection rule, and the log of an experiment that it is applied to."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from covey.testbeds.robotarium.constants import ARENA, COLLISION_DISTANCE, COLLISION_REACH, TOP_SPEED, WHEEL_RADIUS
from covey.testbeds.robotarium.rps.arrays import Poses, Velocities

BATCH = 256  # ticks that are judged together, which costs far less than judging each


class Verdict(NamedTuple):
    too_close: int = 0  # one for each pair in each tick, as version 2 counts
    outside: int = 0  # ticks
    over_limit: int = 0  # ticks
    least_gap: float | None = None  # between collision points
    first_violation: int | None = None  # the ticks after the start-up that came before it
    start: Poses | None = None


def offenders(poses: Poses) -> Bool[np.ndarray, " robots"]:
    """The robots that are too close to another, or outside the arena."""
    first, second = np.triu_indices(poses.shape[1], 1)
    close, result = _gaps(poses) <= COLLISION_DISTANCE, _outside(poses)
    result[first[close]] = result[second[close]] = True
    return result


def _gaps(poses: Float[np.ndarray, "3 *ticks robots"]) -> Float[np.ndarray, "*ticks pairs"]:
    first, second = np.triu_indices(poses.shape[-1], 1)
    x, y = poses[0] + COLLISION_REACH * np.cos(poses[2]), poses[1] + COLLISION_REACH * np.sin(poses[2])
    return np.sqrt((x[..., first] - x[..., second]) ** 2 + (y[..., first] - y[..., second]) ** 2)


def _outside(poses: Float[np.ndarray, "3 *ticks robots"]) -> Bool[np.ndarray, "*ticks robots"]:
    return (np.abs(poses[0]) > ARENA[0]) | (np.abs(poses[1]) > ARENA[1])


class Log:
    """The poses before each move and the velocities asked for. The start-up is only counted."""

    def __init__(self, robots: int, wheel_base: float) -> None:
        self.start_up_ticks = self.ticks = self._judged = self._row = 0
        # For each robot, as version 1 counts. They are up to date after `verdict`.
        self.too_close, self.outside = np.zeros((2, robots), int)
        self.wheel_base, self._verdict = wheel_base, Verdict()
        self._poses, self._velocities = np.empty((BATCH, 3, robots)), np.empty((BATCH, 2, robots))

    def add(self, poses: Poses, velocities: Velocities) -> None:
        self._row = row = self.ticks - self._judged
        self._poses[row], self._velocities[row] = poses, velocities
        self.ticks += 1
        if row + 1 == BATCH:
            self.verdict()

    def latest(self) -> tuple[Poses, Velocities]:
        return self._poses[self._row], self._velocities[self._row]

    def verdict(self) -> Verdict:
        if not (count := self.ticks - self._judged):
            return self._verdict
        poses, (v, w) = self._poses[:count].swapaxes(0, 1), self._velocities[:count].swapaxes(0, 1)
        gaps, outside, before = _gaps(poses), _outside(poses), self._verdict
        close = gaps <= COLLISION_DISTANCE
        fastest = 1 / (2 * WHEEL_RADIUS) * (2 * np.abs(v) + self.wheel_base * np.abs(w))
        broken = (self._judged + np.flatnonzero(close.any(axis=1) | outside.any(axis=1))).tolist()
        least = [float(gaps.min())] if gaps.size else []
        for robots in np.triu_indices(poses.shape[-1], 1):
            np.add.at(self.too_close, robots, close.sum(axis=0))
        self.outside += outside.sum(axis=0)
        self._judged = self.ticks
        self._verdict = Verdict(
            too_close=before.too_close + int(close.sum()),
            outside=before.outside + int(outside.any(axis=1).sum()),
            over_limit=before.over_limit + int((fastest > TOP_SPEED / WHEEL_RADIUS).any(axis=1).sum()),
            least_gap=min((x for x in (before.least_gap, *least) if x is not None), default=None),
            first_violation=min((x for x in (before.first_violation, *broken) if x is not None), default=None),
            start=poses[:, 0].copy() if before.start is None else before.start,
        )
        return self._verdict
