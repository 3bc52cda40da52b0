"""`rps.utilities.transformations`."""

from math import atan2, cos, pi, sin

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, matched
from covey.testbeds.robotarium.rps.checks import require, require_not_negative, require_positive
from covey.testbeds.robotarium.rps.geometry import ahead_of, in_frame, to_planar, to_unicycle, wrap


def create_si_to_uni_dynamics(linear_velocity_gain: float = 1, angular_velocity_limit: float = pi) -> Function:
    require_positive(linear_velocity_gain=linear_velocity_gain)
    require_not_negative(angular_velocity_limit=angular_velocity_limit)
    turn_gain = angular_velocity_limit / (pi / 2)

    def si_to_uni(dxi: Velocities, states: Poses) -> Velocities:
        """A loop over a few robots is quicker than NumPy's calls."""
        dxi, states = matched("velocities and poses", dxi, 2, states, 3)
        speeds, turns = [], []
        for x, y, heading in zip(*dxi.tolist(), states[2].tolist(), strict=True):
            c, s = cos(heading), sin(heading)
            ahead, left = c * x + s * y + 0.0, c * y - s * x + 0.0  # adding zero turns -0, which would spin, into 0
            speeds.append(linear_velocity_gain * ahead)
            turns.append(turn_gain * atan2(left, ahead))
        return np.array((speeds, turns))

    return si_to_uni


def create_si_to_uni_dynamics_with_backwards_motion(
    linear_velocity_gain: float = 1, angular_velocity_limit: float = pi
) -> Function:
    require_positive(linear_velocity_gain=linear_velocity_gain)
    require_not_negative(angular_velocity_limit=angular_velocity_limit)

    def si_to_uni(dxi: Velocities, states: Poses) -> Velocities:
        dxi, states = matched("velocities and poses", dxi, 2, states, 3)
        forwards = np.abs(wrap(np.arctan2(dxi[1], dxi[0]) - states[2])) < pi / 2
        ahead, left = in_frame(dxi, np.where(forwards, states[2], wrap(states[2] + pi)))
        speed = linear_velocity_gain * ahead + 0.0
        return np.array(
            [np.where(forwards, speed, -speed), angular_velocity_limit * np.arctan2(left, speed) / (pi / 2)]
        )

    return si_to_uni


def create_si_to_uni_mapping(projection_distance: float = 0.05) -> tuple[Function, Function]:
    require_positive(projection_distance=projection_distance)

    def si_to_uni(dxi: Velocities, states: Poses) -> Velocities:
        dxi, states = matched("velocities and poses", dxi, 2, states, 3)
        return to_unicycle(dxi, states[2], projection_distance)

    def uni_to_si(states: Poses) -> Points:
        states = np.asarray(states)
        require(states.ndim == 2 and len(states) == 3, f"The poses must have the shape (3, N), not {states.shape}.")
        return ahead_of(states, projection_distance)

    return si_to_uni, uni_to_si


def create_uni_to_si_mapping(projection_distance: float = 0.05) -> tuple[Function, Function]:
    require_positive(projection_distance=projection_distance)

    def uni_to_si(dxu: Velocities, states: Poses) -> Velocities:
        dxu, states = matched("velocities and poses", dxu, 2, states, 3)
        return to_planar(dxu, states[2], projection_distance)

    def si_to_uni(uni_states: Poses, si_states: Points) -> Points:
        uni_states, si_states = matched("poses and points", uni_states, 3, si_states, 2)
        return ahead_of(np.vstack([si_states, uni_states[2]]), -projection_distance)

    return uni_to_si, si_to_uni
