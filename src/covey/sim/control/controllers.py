"""The nominal controllers: each turns a pose and a goal into a command."""

from collections.abc import Callable

import jax.numpy as jnp

from covey.sim.constants import WHEEL_RADIUS
from covey.sim.derivatives import angle, length
from covey.sim.motion import Command, Number, Pose, Vector, direction, steer, wrap

GAIN = 0.8
TURN_GAIN = 3.0
POINT_SPEED = 0.15
POINT_REACH = 0.03
POSE_TURN_GAIN = 2.7
POSE_RIM_SPEED = 10 * WHEEL_RADIUS
POSE_WHEEL_BASE = 0.105  # the official controller still assumes the older robot


def approach(pose: Pose, goal: Pose, gain: Number = GAIN, turn_gain: Number = TURN_GAIN) -> Command:
    """The benchmark's controller. It reverses towards a goal behind it."""
    error = goal.centre.minus(pose.centre)
    return Command(gain * error.dot(pose.forward), turn_gain * error.dot(pose.forward.left()))


def planar_velocity(position: Vector, goal: Vector, gain: Number = GAIN, speed_limit: Number = POINT_SPEED) -> Vector:
    """The control law of `point` and `projected`: straight at the goal, no faster than the limit."""
    error = goal.minus(position)
    scale = speed_limit / jnp.maximum(length(error), speed_limit / gain)
    return Vector(scale * error.x, scale * error.y)


def point(pose: Pose, goal: Pose) -> Command:
    """Brings the centre to the goal."""
    return steer(pose, planar_velocity(pose.centre, goal.centre), POINT_REACH)


def projected(pose: Pose, goal: Pose) -> Command:
    """Brings the point just ahead of the centre to the goal."""
    return steer(pose, planar_velocity(pose.ahead(POINT_REACH), goal.centre), POINT_REACH)


def to_pose(
    pose: Pose, goal: Pose, gain: Number = 1.0, turn_gain: Number = POSE_TURN_GAIN, heading_gain: Number = 1.0
) -> Command:
    """Arrives with the goal's heading as well."""
    error = goal.centre.minus(pose.centre)
    # A robot exactly on its goal has bearing 0, which -0.0 would turn into pi.
    ahead = error.dot(goal.forward)
    bearing = angle(Vector(jnp.where(ahead == 0, 0.0, ahead), error.dot(goal.forward.left())))
    heading_error = wrap(bearing - (pose.heading - goal.heading))
    cos, sin = direction(heading_error)
    speed = gain * length(error) * cos
    straight = jnp.abs(heading_error) < 1e-6
    sinc = jnp.where(straight, 1, sin / jnp.where(straight, 1, heading_error))
    turn = turn_gain * heading_error + gain * cos * sinc * (heading_error + heading_gain * bearing)
    fastest_rim = jnp.abs(speed) + jnp.abs(turn) * (POSE_WHEEL_BASE / 2)
    scale = POSE_RIM_SPEED / jnp.maximum(fastest_rim, POSE_RIM_SPEED)
    return Command(scale * speed, scale * turn)


def direct(pose: Pose, goal: Pose) -> Command:
    """For a policy that chooses (v, w) itself, which is passed in place of the goal's position."""
    return Command(*goal.centre)


CONTROLLERS: dict[str, Callable[[Pose, Pose], Command]] = {
    "approach": approach,
    "point": point,
    "projected": projected,
    "pose": to_pose,
}
ALL_CONTROLLERS = CONTROLLERS | {"direct": direct}
