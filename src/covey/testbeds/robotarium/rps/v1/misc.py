"""`rps.utilities.misc`."""

from math import pi
from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Points, Poses
from covey.testbeds.robotarium.rps.geometry import scatter
from covey.testbeds.robotarium.rps.v2.misc import create_at_pose, create_at_position


def generate_initial_conditions(N: int, spacing: float = 0.3, width: float = 3, height: float = 1.8) -> Poses:
    return np.vstack([scatter(N, spacing, width, height, 200, RuntimeError), np.random.uniform(-pi, pi, N)])


def at_pose(
    states: Poses, poses: Poses, position_error: float = 0.05, rotation_error: float = 0.2
) -> tuple[np.ndarray, ...]:
    """A tuple that holds the indices of the robots that have arrived."""
    return create_at_pose(position_error, rotation_error)(states, poses)[1].nonzero()


def at_position(states: Poses, points: Points, position_error: float = 0.02) -> tuple[np.ndarray, ...]:
    return create_at_position(position_error)(states, points)[1].nonzero()


def determine_marker_size(robotarium_instance: Any, marker_size_meters: float) -> float:
    width, height = robotarium_instance.boundaries[2:]
    return (robotarium_instance.axes.transData.transform((width, height))[0] * marker_size_meters / width) ** 2


def determine_font_size(robotarium_instance: Any, font_height_meters: float) -> float:
    return robotarium_instance.axes.get_window_extent().height * font_height_meters / robotarium_instance.boundaries[2]
