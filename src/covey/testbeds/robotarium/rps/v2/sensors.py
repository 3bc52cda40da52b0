"""`rps.utilities.sensors`: the range sensors."""

from typing import Any

from covey.testbeds.robotarium.rps.arrays import Poses
from covey.testbeds.robotarium.rps.rays import Mounts, Ranges, exact_ranges, noisy, rays, to_segments


def simulate_distance_sensors_without_robots(
    poses: Poses,
    obstacles: Any,
    distance_sensors_orientation: Mounts,
    distance_sensor_range: float,
    distance_sensor_error: float,
    distance_sensor_dropout_prob: float,
    distance_sensor_outlier_prob: float,
) -> Ranges:
    true = to_segments(*rays(poses, distance_sensors_orientation), obstacles)
    return noisy(
        true, distance_sensor_range, distance_sensor_error, distance_sensor_dropout_prob, distance_sensor_outlier_prob
    )


def simulate_distance_sensors(
    poses: Poses,
    obstacles: Any,
    distance_sensors_orientation: Mounts,
    robot_diameter: float,
    robot_center_offset: float,
    distance_sensor_range: float,
    distance_sensor_error: float,
    distance_sensor_dropout_prob: float,
    distance_sensor_outlier_prob: float,
) -> Ranges:
    body = distance_sensors_orientation, robot_diameter, robot_center_offset
    true = exact_ranges(poses, obstacles, *body, distance_sensor_range)
    return noisy(
        true, distance_sensor_range, distance_sensor_error, distance_sensor_dropout_prob, distance_sensor_outlier_prob
    )
