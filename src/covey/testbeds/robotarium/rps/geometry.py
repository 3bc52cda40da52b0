"""Frames, and the mappings between a unicycle and the point that lies ahead of it."""

from typing import Annotated, Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Points, Poses, Row, Velocities
from covey.testbeds.robotarium.rps.checks import require, require_count, require_positive


def wrap(angles: Any) -> Any:
    return np.arctan2(np.sin(angles), np.cos(angles))


def in_frame(vectors: Points, headings: Row) -> tuple[Row, Row]:
    """The components ahead and to the left."""
    cos, sin, x, y = np.cos(headings), np.sin(headings), vectors[0], vectors[1]
    return cos * x + sin * y, cos * y - sin * x


def ahead_of(poses: Poses, reach: float) -> Points:
    return poses[:2] + reach * np.array([np.cos(poses[2]), np.sin(poses[2])])


def gaps(poses: Annotated[np.ndarray, "3 robots *ticks"], reach: float) -> Annotated[np.ndarray, "pairs *ticks"]:
    """The distances between the points that lie `reach` ahead of the robots, in the order of `np.triu_indices`."""
    x, y = ahead_of(poses, reach)  # a robot at a time, as the arrays of all pairs at once would not fit the cache
    return np.concatenate([np.sqrt((x[i] - x[i + 1 :]) ** 2 + (y[i] - y[i + 1 :]) ** 2) for i in range(len(x))])


def to_unicycle(planar: Velocities, headings: Row, reach: float) -> Velocities:
    ahead, left = in_frame(planar, headings)
    return np.array([ahead, left / reach])


def to_planar(unicycle: Velocities, headings: Row, reach: float) -> Velocities:
    return np.array(in_frame(unicycle * [[1], [reach]], -headings))


def shortened(vectors: Points, limit: float) -> Points:
    """The vectors, with those that are longer than the limit cut to it."""
    return vectors * (limit / np.maximum(np.hypot(vectors[0], vectors[1]), limit or 1))


def errors(states: Poses, goals: Poses) -> tuple[Row, Row]:
    """How far each robot is from its goal, in position and in heading."""
    x, y, heading = states - goals
    return np.hypot(x, y), np.abs(wrap(heading))


def scatter(N: int, spacing: float, width: float, height: float, attempts: int, error: type[Exception]) -> Points:
    """Random points that are `spacing` apart. It draws what the official package draws, and fails with its `error`."""
    require_count(1, N=N)
    require_positive(spacing=spacing, width=width, height=height)
    crowded = f"{N} robots do not fit {spacing} m apart in {width} m by {height} m. Use fewer, or a smaller spacing."
    require(width * height / spacing**2 >= N, crowded)
    points = np.empty((2, 0))
    for _ in range(attempts):
        point = (np.random.rand(2, 1) - 0.5) * [[width], [height]]
        if (np.hypot(*(points - point)) >= spacing).all():
            points = np.hstack([points, point])
        if points.shape[1] == N:
            return points
    raise error(crowded)
