"""`rps.utilities.barrier_certificates2`."""

from covey.testbeds.robotarium.rps.arrays import Function
from covey.testbeds.robotarium.rps.barrier import robust_barrier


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
) -> Function:
    return robust_barrier(d, wheel_vel_limit, base_length, wheel_radius, projection_distance, gamma, safety_radius)
