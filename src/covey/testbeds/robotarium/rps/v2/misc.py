"""`rps.utilities.misc`."""

import random
from datetime import datetime
from math import pi
from typing import Annotated, Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, corner, matched
from covey.testbeds.robotarium.rps.checks import InputError, require
from covey.testbeds.robotarium.rps.geometry import errors, scatter

Arrival = tuple[bool, Annotated[np.ndarray, "robots"]]  # whether all have arrived, and which have
CHARGERS = 22


def determine_font_size(robotarium_instance: Any, font_height_meters: float) -> float:
    figure, (_, _, bottom, top) = robotarium_instance._fig, robotarium_instance.BOUNDARIES
    return figure.get_figheight() * figure.dpi * font_height_meters / (top - bottom)


def generate_initial_poses(N: int, width: float = 3.0, height: float = 1.0) -> Poses:
    """Random chargers, of those along the bottom and the top."""
    require(
        0 < N <= CHARGERS,
        f"The simulator has {CHARGERS} chargers to start from, so use 1 to {CHARGERS} robots, not {N}.",
    )
    column, top = np.divmod(random.sample(range(CHARGERS), N), 2)
    return np.array([np.linspace(-width / 2, width / 2, CHARGERS // 2)[column], (top - 0.5) * height, (0.5 - top) * pi])


def generate_random_positions(N: int, spacing: float = 0.5, width: float = 3.0, height: float = 1.8) -> Points:
    return scatter(N, spacing, width, height, 10_000, InputError)


def generate_random_poses(N: int, spacing: float = 0.5, width: float = 3.0, height: float = 1.8) -> Poses:
    return np.vstack([generate_random_positions(N, spacing, width, height), np.random.uniform(-pi, pi, N)])


def create_at_pose(position_error: float = 0.05, rotation_error: float = 0.2) -> Function:
    def at_pose(states: Poses, poses: Poses) -> Arrival:
        distance, turn = errors(*matched("poses and goal poses", states, 3, poses, 3))
        arrived = (distance <= position_error) & (turn <= rotation_error)
        return bool(arrived.all()), arrived

    return at_pose


def create_at_position(position_error: float = 0.05) -> Function:
    def at_position(states: Points | Poses, positions: Points) -> Arrival:
        states, positions = matched("positions and goals", corner(states, 2), 2, positions, 2)
        arrived = np.hypot(*(states - positions)) <= position_error
        return bool(arrived.all()), arrived

    return at_position


def rotation_matrix(theta: Any) -> Annotated[np.ndarray, "3 3 angles"]:
    cos, sin = np.cos(np.ravel(theta)), np.sin(np.ravel(theta))
    zero = np.zeros(len(cos))
    return np.array([[cos, -sin, zero], [sin, cos, zero], [zero, zero, zero + 1]])


def unique_filename(file_name: str) -> str:
    return f"{file_name}_{datetime.now():%Y_%m_%d_%H_%M_%S}.npy"
