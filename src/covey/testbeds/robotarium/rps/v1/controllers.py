"""`rps.utilities.controllers`."""

from math import pi
from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.checks import require_not_negative
from covey.testbeds.robotarium.rps.control import Hybrid, lyapunov, poses_and_goals, position_controller
from covey.testbeds.robotarium.rps.geometry import in_frame


def create_si_position_controller(
    x_velocity_gain: float = 1, y_velocity_gain: float = 1, velocity_magnitude_limit: float = 0.15
) -> Function:
    planar = position_controller(x_velocity_gain, y_velocity_gain, velocity_magnitude_limit)

    def control(xi: Points, positions: Points) -> Velocities:
        return planar(xi, positions)

    return control


def create_clf_unicycle_position_controller(
    linear_velocity_gain: float = 0.8, angular_velocity_gain: float = 3
) -> Function:
    require_not_negative(linear_velocity_gain=linear_velocity_gain, angular_velocity_gain=angular_velocity_gain)

    def control(states: Poses, positions: Points) -> Velocities:
        states, positions = matched("poses and goals", states, 3, positions, 2)
        ahead, left = in_frame(positions - states[:2], states[2])
        return np.array([linear_velocity_gain * ahead, angular_velocity_gain * left])

    return control


def create_clf_unicycle_pose_controller(
    approach_angle_gain: float = 1, desired_angle_gain: float = 2.7, rotation_error_gain: float = 1
) -> Function:
    def control(states: Poses, poses: Poses) -> Velocities:
        return lyapunov(*poses_and_goals(states, poses), approach_angle_gain, desired_angle_gain, rotation_error_gain)

    return control


def create_hybrid_unicycle_pose_controller(
    linear_velocity_gain: float = 1,
    angular_velocity_gain: float = 2,
    velocity_magnitude_limit: float = 0.15,
    angular_velocity_limit: float = pi,
    position_error: float = 0.05,
    position_epsilon: float = 0.03,
    rotation_error: float = 0.05,
) -> Function:
    limits = velocity_magnitude_limit, angular_velocity_limit
    tolerances = position_error, position_epsilon, rotation_error
    hybrid = Hybrid(linear_velocity_gain, angular_velocity_gain, *limits, *tolerances, linear_velocity_gain)

    def control(states: Poses, poses: Poses, approach_state: Any = None) -> Velocities:
        """Version 1 keeps no state between calls: every robot starts out approaching."""
        states, poses = poses_and_goals(states, poses)
        return hybrid(states, poses, [True] * states.shape[1])

    return control
