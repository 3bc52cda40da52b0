"""`rps.utilities.barrier_certificates`."""

from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.barrier import Certificate, robust_barrier, stopped
from covey.testbeds.robotarium.rps.checks import require, require_positive
from covey.testbeds.robotarium.rps.geometry import shortened
from covey.testbeds.robotarium.rps.v1.transformations import create_si_to_uni_mapping, create_uni_to_si_dynamics

WALLS = (-1.6, 1.6, -1.0, 1.0)


def create_single_integrator_barrier_certificate(
    barrier_gain: float = 100, safety_radius: float = 0.17, magnitude_limit: float = 0.2
) -> Function:
    return _single_integrator(barrier_gain, barrier_gain, safety_radius, magnitude_limit)


def create_single_integrator_barrier_certificate_with_boundary(
    barrier_gain: float = 100, safety_radius: float = 0.17, magnitude_limit: float = 0.2, boundary_points: Any = WALLS
) -> Function:
    return _single_integrator(barrier_gain, barrier_gain, safety_radius, magnitude_limit, boundary_points)


def create_single_integrator_barrier_certificate2(
    barrier_gain: float = 100,
    unsafe_barrier_gain: float = 1e6,
    safety_radius: float = 0.17,
    magnitude_limit: float = 0.2,
) -> Function:
    return _single_integrator(barrier_gain, unsafe_barrier_gain, safety_radius, magnitude_limit)


def create_unicycle_barrier_certificate(
    barrier_gain: float = 100,
    safety_radius: float = 0.12,
    projection_distance: float = 0.05,
    magnitude_limit: float = 0.2,
) -> Function:
    return _unicycle(barrier_gain, barrier_gain, safety_radius, projection_distance, magnitude_limit)


def create_unicycle_barrier_certificate_with_boundary(
    barrier_gain: float = 100,
    safety_radius: float = 0.12,
    projection_distance: float = 0.05,
    magnitude_limit: float = 0.2,
    boundary_points: Any = WALLS,
) -> Function:
    return _unicycle(barrier_gain, barrier_gain, safety_radius, projection_distance, magnitude_limit, boundary_points)


def create_unicycle_barrier_certificate2(
    barrier_gain: float = 500,
    unsafe_barrier_gain: float = 1e6,
    safety_radius: float = 0.12,
    projection_distance: float = 0.05,
    magnitude_limit: float = 0.2,
) -> Function:
    return _unicycle(barrier_gain, unsafe_barrier_gain, safety_radius, projection_distance, magnitude_limit)


def create_unicycle_differential_drive_barrier_certificate(
    max_num_obstacle_points: int = 100,
    max_num_robots: int = 30,
    disturbance: float = 5,
    wheel_vel_limit: float = 12.5,
    base_length: float = 0.105,
    wheel_radius: float = 0.016,
    projection_distance: float = 0.05,
    barrier_gain: float = 150,
    safety_radius: float = 0.17,
) -> Function:
    return robust_barrier(
        disturbance, wheel_vel_limit, base_length, wheel_radius, projection_distance, barrier_gain, safety_radius
    )


def create_unicycle_differential_drive_barrier_certificate_with_boundary(
    max_num_obstacle_points: int = 100,
    max_num_robots: int = 30,
    disturbance: float = 5,
    wheel_vel_limit: float = 12.5,
    base_length: float = 0.105,
    wheel_radius: float = 0.016,
    projection_distance: float = 0.05,
    barrier_gain: float = 150,
    safety_radius: float = 0.17,
    boundary_points: Any = WALLS,
) -> Function:
    wheels = disturbance, wheel_vel_limit, base_length, wheel_radius
    return robust_barrier(*wheels, projection_distance, barrier_gain, safety_radius, boundary_points)


def _check(gain: float, unsafe_gain: float, radius: float, limit: float) -> None:
    require_positive(barrier_gain=gain, unsafe_barrier_gain=unsafe_gain, magnitude_limit=limit)
    require(radius >= 0.12, f"safety_radius must be at least 0.12 m, not {radius}.")
    require(limit <= 0.2, f"magnitude_limit must be at most the robots' top speed of 0.2 m/s, not {limit}.")


def _single_integrator(gain: float, unsafe_gain: float, radius: float, limit: float, walls: Any = None) -> Function:
    _check(gain, unsafe_gain, radius, limit)
    barrier = Certificate(radius, gain, unsafe_gain, walls=walls)

    def certify(dxi: Velocities, x: Points) -> Velocities:
        dxi, x = matched("velocities and positions", dxi, 2, x, 2)
        dxi[:] = shortened(dxi, limit)  # in the caller's array, as the official function does
        safe = barrier(dxi, x)
        return stopped(x.shape[1]) if safe is None else safe

    return certify


def _unicycle(
    gain: float, unsafe_gain: float, radius: float, reach: float, limit: float, walls: Any = None
) -> Function:
    _check(gain, unsafe_gain, radius, limit)
    planar = _single_integrator(gain, unsafe_gain, radius + reach, 0.2, walls)  # version 1 never applies `limit`
    (to_unicycle, to_points), to_planar = create_si_to_uni_mapping(reach), create_uni_to_si_dynamics(reach)

    def certify(dxu: Velocities, x: Poses) -> Velocities:
        return to_unicycle(planar(to_planar(dxu, x), to_points(np.asarray(x))), x)

    return certify
