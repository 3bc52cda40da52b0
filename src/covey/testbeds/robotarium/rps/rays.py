"""Ray casting for the range sensors, and their noise."""

from typing import Annotated, Any

import numpy as np

from covey.sim.robots import NO_HIT
from covey.testbeds.robotarium.rps.arrays import Poses
from covey.testbeds.robotarium.rps.geometry import ahead_of

Mounts = Annotated[np.ndarray, "3 rays"]  # x, y and direction in the robot's frame
Ranges = Annotated[np.ndarray, "rays robots"]
Rays = Annotated[np.ndarray, "rays robots"]  # points or directions, as x + iy


def exact_ranges(
    poses: Poses, obstacles: Any, mounts: Mounts, diameter: float, offset: float, reach: float, spread: float = 0.0
) -> Ranges:
    """They are infinite where nothing is hit. A ray also hits a robot that lies within `spread` radians of it."""
    x, y = ahead_of(poses, offset)
    origins, directions = rays(np.array([x, y, poses[2]]), mounts)
    seen = (x + 1j * y - origins[..., None]) * directions[..., None].conj()
    entry = seen.real - np.sqrt(np.maximum((diameter / 2) ** 2 - seen.imag**2, 0))
    in_beam = np.abs(seen.imag) <= diameter / 2 + np.tan(spread) * seen.real
    hit = in_beam & (entry >= 0) & (seen.real <= reach) & ~np.eye(len(x), dtype=bool)
    return np.minimum(np.where(hit, entry, np.inf).min(axis=-1), to_segments(origins, directions, obstacles))


def rays(poses: Poses, mounts: Mounts) -> tuple[Rays, Rays]:
    """Where each ray starts, and its direction."""
    (x, y, angle), facing = mounts[..., None], np.exp(1j * poses[2])
    return poses[0] + 1j * poses[1] + facing * (x + 1j * y), facing * np.exp(1j * angle)


def to_segments(origins: Rays, directions: Rays, segments: Any) -> Ranges:
    if segments is None or not np.size(segments):
        return np.full(origins.shape, np.inf)
    # In a ray's frame, a segment is hit where it crosses the positive real axis.
    start, end = ((x - origins[..., None]) * directions[..., None].conj() for x in (np.asarray(segments) @ [1, 1j]).T)
    rise = start.imag - end.imag
    share = start.imag / np.where(np.abs(rise) < 1e-10, np.nan, rise)
    distance = start.real + share * (end.real - start.real)
    return np.where((share >= 0) & (share <= 1) & (distance >= 0), distance, np.inf).min(axis=-1)


def noisy(
    true: Ranges,
    reach: float,
    error: float,
    dropout: float,
    outlier: float,
    bias: float = 0.0,
    noise: float = 0.0,
    spurious: float = 0.0,
) -> Ranges:
    """Each hit draws in turn, robot by robot, so that a seed gives the official readings."""
    readings, uniform = np.full(true.shape, NO_HIT), np.random.random
    for robot, ray in np.argwhere(reach > true.T).tolist():
        if uniform() < dropout:
            continue
        if uniform() < outlier:
            distance = reach * uniform()
        else:
            normal = np.random.randn()
            distance = true[ray, robot] * (1 + error * normal) + bias + noise * normal
        readings[ray, robot] = min(max(distance, 0), reach)
    if spurious:
        phantom = (true >= reach) & (uniform(true.shape) < spurious)
        readings[phantom] = reach * uniform(phantom.sum())
    return readings
