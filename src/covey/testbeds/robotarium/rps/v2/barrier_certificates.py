"""`rps.utilities.barrier_certificates`."""

from dataclasses import replace
from math import cos, pi
from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, corner, matched
from covey.testbeds.robotarium.rps.barrier import Certificate, stopped
from covey.testbeds.robotarium.rps.checks import require_positive
from covey.testbeds.robotarium.rps.geometry import ahead_of, to_planar, to_unicycle
from covey.testbeds.robotarium.rps.qp import nearest

INSCRIBED = cos(pi / 8)  # the distance of the sides of an octagon whose corners are on the unit circle


def _solve_qp(N: int, vhat: Velocities, A: np.ndarray, b: np.ndarray) -> Velocities | None:
    """The velocities nearest to `vhat` with `A v <= b`, where v is x0, y0, x1, y1 and so on."""
    safe = nearest(np.asarray(vhat, float).ravel("F"), np.asarray(A, float), np.asarray(b, float).ravel())
    return None if safe is None else safe.reshape(N, 2).T


def create_si_barrier_certificate(
    safety_radius: float = 0.15, barrier_gain: float = 100.0, magnitude_limit: float = 0.2
) -> Function:
    # Without a boundary, the official octagon reaches the whole limit towards +x.
    speeds = INSCRIBED * magnitude_limit, magnitude_limit
    return _single_integrator(Certificate(safety_radius, barrier_gain, barrier_gain, speeds))


def create_si_barrier_certificate_with_boundary(
    safety_radius: float = 0.15, barrier_gain: float = 100.0, magnitude_limit: float = 0.2, boundary_points: Any = None
) -> Function:
    walls = np.array([-1.7, 1.7, -1.1, 1.1]) if boundary_points is None else boundary_points
    speed = INSCRIBED * magnitude_limit
    return _single_integrator(Certificate(safety_radius, barrier_gain, barrier_gain, (speed, speed), walls=walls))


def create_uni_barrier_certificate(
    barrier_gain: float = 100.0,
    safety_radius: float = 0.15,
    projection_distance: float = 0.05,
    velocity_magnitude_limit: float = 0.2,
) -> Function:
    require_positive(projection_distance=projection_distance)
    radius, limit = safety_radius + 2 * projection_distance, velocity_magnitude_limit
    return _unicycle(Certificate(radius, barrier_gain, barrier_gain, (INSCRIBED * limit, limit), projection_distance))


def create_uni_barrier_certificate_with_boundary(
    safety_radius: float = 0.12,
    barrier_gain: float = 150.0,
    projection_distance: float = 0.03,
    velocity_magnitude_limit: float = 0.2,
    boundary_points: Any = None,
) -> Function:
    require_positive(projection_distance=projection_distance)
    walls = np.array([-1.6, 1.6, -1.0, 1.0]) if boundary_points is None else boundary_points
    radius, speed = safety_radius + 2 * projection_distance, INSCRIBED * velocity_magnitude_limit
    barrier = Certificate(radius, barrier_gain, barrier_gain, (speed, speed), projection_distance, walls)
    unobstructed, planar = _unicycle(barrier), replace(barrier, reach=0.0)

    def certify(dxu: Velocities, x: Poses, obstacles: Points | None = None) -> Velocities:
        """An obstacle is a point that counts as one more robot, which wants to rest."""
        if obstacles is None or not np.size(obstacles) or np.shape(dxu)[-1] < 2:
            return unobstructed(dxu, x)
        dxu, x = matched("velocities and poses", dxu, 2, x, 3)
        points = np.hstack([ahead_of(x, projection_distance), np.asarray(obstacles)])
        wanted, robots = np.zeros_like(points), x.shape[1]
        wanted[:, :robots] = to_planar(dxu, x[2], projection_distance)
        safe = planar(wanted, points)
        return stopped(robots) if safe is None else to_unicycle(safe[:, :robots], x[2], projection_distance)

    return certify


def _single_integrator(barrier: Certificate) -> Function:
    def certify(dxi: Velocities, x: Points | Poses) -> Velocities:
        if (robots := np.shape(dxi)[-1]) < 2:
            return dxi
        safe = barrier(*matched("velocities and positions", dxi, 2, corner(x, 2, robots), 2))
        return stopped(robots) if safe is None else safe

    return certify


def _unicycle(barrier: Certificate) -> Function:
    def certify(dxu: Velocities, x: Poses) -> Velocities:
        if (robots := np.shape(dxu)[-1]) < 2:
            return dxu
        safe = barrier(*matched("velocities and poses", dxu, 2, x, 3))
        return stopped(robots) if safe is None else safe

    return certify
