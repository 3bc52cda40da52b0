"""`rps.utilities.controllers`."""

from math import pi
from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.checks import require_positive
from covey.testbeds.robotarium.rps.control import Hybrid, lyapunov, poses_and_goals, position_controller
from covey.testbeds.robotarium.rps.geometry import ahead_of, errors, to_unicycle

HYBRID_TURN_GAIN = 2


def create_si_position_controller(
    x_velocity_gain: float = 0.8, y_velocity_gain: float = 0.8, velocity_magnitude_limit: float = 0.15
) -> Function:
    return position_controller(x_velocity_gain, y_velocity_gain, velocity_magnitude_limit)


def create_uni_position_controller(
    x_velocity_gain: float = 0.8,
    y_velocity_gain: float = 0.8,
    velocity_magnitude_limit: float = 0.15,
    projection_distance: float = 0.03,
) -> Function:
    require_positive(projection_distance=projection_distance)
    planar = position_controller(x_velocity_gain, y_velocity_gain, velocity_magnitude_limit)

    def control(states: Poses, poses: Points) -> Velocities:
        states, poses = matched("poses and goals", states, 3, poses, 2)
        return to_unicycle(planar(ahead_of(states, projection_distance), poses), states[2], projection_distance)

    return control


def create_pose_controller_clf(
    approach_angle_gain: float = 1,
    desired_angle_gain: float = 2.7,
    rotation_error_gain: float = 1,
    wheel_velocity_limit: float = 10.0,
    wheel_radius: float = 0.016,
    base_length: float = 0.105,
) -> Function:
    def control(states: Poses, poses: Poses) -> Velocities:
        states, poses = matched("poses and goal poses", states, 3, poses, 3)
        dxu = lyapunov(states, poses, approach_angle_gain, desired_angle_gain, rotation_error_gain)
        fastest = (np.abs(dxu[0]) + base_length / 2 * np.abs(dxu[1])) / wheel_radius
        return dxu * np.divide(
            wheel_velocity_limit, fastest, np.ones_like(fastest), where=fastest > wheel_velocity_limit
        )

    return control


def create_pose_controller_hybrid(
    linear_velocity_gain: float = 0.8,
    angular_velocity_limit: float = pi,
    velocity_magnitude_limit: float = 0.15,
    position_error: float = 0.03,
    position_epsilon: float = 0.01,
    rotation_error: float = 0.05,
) -> Function:
    limits = velocity_magnitude_limit, angular_velocity_limit
    hybrid = Hybrid(linear_velocity_gain, HYBRID_TURN_GAIN, *limits, position_error, position_epsilon, rotation_error)
    approaching: list[bool] = []

    def control(states: Poses, poses: Poses, in_approach_state: Any = None) -> Velocities | tuple[Velocities, Any]:
        states, poses = poses_and_goals(states, poses)
        if in_approach_state is not None:
            return hybrid(states, poses, in_approach_state), in_approach_state
        if len(approaching) != states.shape[1]:
            approaching[:] = [True] * states.shape[1]
        return hybrid(states, poses, approaching)

    return control


def create_pose_parking_controller_clf(
    approach_angle_gain: float = 1,
    desired_angle_gain: float = 2.7,
    rotation_error_gain: float = 1,
    wheel_velocity_limit: float = 10.0,
    wheel_radius: float = 0.016,
    base_length: float = 0.105,
    position_error: float = 0.05,
    rotation_error: float = 0.2,
) -> Function:
    drive = create_pose_controller_clf(
        approach_angle_gain, desired_angle_gain, rotation_error_gain, wheel_velocity_limit, wheel_radius, base_length
    )
    return _parking(drive, position_error, rotation_error)


def create_pose_parking_controller_hybrid(
    linear_velocity_gain: float = 0.8,
    angular_velocity_limit: float = pi,
    velocity_magnitude_limit: float = 0.15,
    position_error: float = 0.05,
    position_epsilon: float = 0.01,
    rotation_error: float = 0.2,
) -> Function:
    drive = create_pose_controller_hybrid(
        linear_velocity_gain,
        angular_velocity_limit,
        velocity_magnitude_limit,
        position_error,
        position_epsilon,
        rotation_error,
    )
    return _parking(drive, position_error, rotation_error)


def _parking(drive: Function, position_error: float, rotation_error: float) -> Function:
    def control(states: Poses, poses: Poses) -> Velocities:
        dxu, (distance, turn) = drive(states, poses), errors(*poses_and_goals(states, poses))
        return np.where((distance < position_error) & (turn < rotation_error), 0.0, dxu)

    return control
