"""`rps.utilities.transformations`."""

from math import pi

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, corner, matched
from covey.testbeds.robotarium.rps.checks import require_not_negative, require_positive
from covey.testbeds.robotarium.rps.geometry import in_frame
from covey.testbeds.robotarium.rps.v2 import transformations as v2


def create_si_to_uni_dynamics(linear_velocity_gain: float = 1, angular_velocity_limit: float = pi) -> Function:
    require_positive(linear_velocity_gain=linear_velocity_gain)
    require_not_negative(angular_velocity_limit=angular_velocity_limit)

    def si_to_uni_dyn(dxi: Velocities, poses: Poses) -> Velocities:
        dxi, poses = matched("velocities and poses", dxi, 2, poses, 3)
        ahead, left = in_frame(dxi, poses[2])
        speed = linear_velocity_gain * ahead
        return np.array([speed, angular_velocity_limit / (pi / 2) * np.arctan2(left, speed)])

    return si_to_uni_dyn


# In version 1 the two compute the same.
create_si_to_uni_dynamics_with_backwards_motion = create_si_to_uni_dynamics


def create_si_to_uni_mapping(
    projection_distance: float = 0.05, angular_velocity_limit: float = pi
) -> tuple[Function, Function]:
    to_unicycle, to_points = v2.create_si_to_uni_mapping(projection_distance)

    def si_to_uni_dyn(dxi: Velocities, poses: Poses) -> Velocities:
        dxu = to_unicycle(dxi, poses)
        dxu[1] = np.minimum(np.maximum(dxu[1], -angular_velocity_limit), angular_velocity_limit)
        return dxu

    def uni_to_si_states(poses: Poses) -> Points:
        return to_points(corner(poses, 3))

    return si_to_uni_dyn, uni_to_si_states


def create_uni_to_si_dynamics(projection_distance: float = 0.05) -> Function:
    to_planar, _ = v2.create_uni_to_si_mapping(projection_distance)

    def uni_to_si_dyn(dxu: Velocities, poses: Poses) -> Velocities:
        return to_planar(dxu, poses)

    return uni_to_si_dyn
