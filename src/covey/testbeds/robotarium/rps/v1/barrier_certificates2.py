"""`rps.utilities.barrier_certificates2`: the barrier that allows for an error in each wheel's speed."""

from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Law, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.barrier import SIDES, stopped, wall_bounds
from covey.testbeds.robotarium.rps.geometry import ahead_of
from covey.testbeds.robotarium.rps.qp import nearest

__all__ = ["create_robust_barriers"]


def create_robust_barriers(
    max_num_obstacles: int = 100,
    max_num_robots: int = 30,
    d: float = 5,
    wheel_vel_limit: float = 12.5,
    base_length: float = 0.105,
    wheel_radius: float = 0.016,
    projection_distance: float = 0.05,
    gamma: float = 150,
    safety_radius: float = 0.12,
) -> Law:
    return robust_barrier(d, wheel_vel_limit, base_length, wheel_radius, projection_distance, gamma, safety_radius)


def robust_barrier(
    error: float, limit: float, base: float, wheel: float, reach: float, gain: float, radius: float, walls: Any = None
) -> Law:
    """The variables are the velocities of the points ahead of the robots, each in its robot's frame."""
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
