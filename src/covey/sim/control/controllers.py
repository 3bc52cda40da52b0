"""The nominal controllers: each turns a pose and a goal into a command."""

from collections.abc import Callable

import jax.numpy as jnp

from covey.sim.control.parameters import Parameters
from covey.sim.derivatives import angle, length
from covey.sim.figures import Figures
from covey.sim.motion import Command, Number, Pose, Vector, direction, steer, wrap


def approach(gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """The benchmark's controller. It reverses towards a goal behind it."""
    error = goal.centre.minus(pose.centre)
    return Command(gains.gain * error.dot(pose.forward), gains.turn_gain * error.dot(pose.forward.left()))


def planar_velocity(position: Vector, goal: Vector, gain: Number, speed_limit: Number) -> Vector:
    """The control law of `point` and `projected`: straight at the goal, no faster than the limit."""
    error = goal.minus(position)
    scale = speed_limit / jnp.maximum(length(error), speed_limit / gain)
    return Vector(scale * error.x, scale * error.y)


def point(gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """Drive the robot's centre to the goal."""
    return steer(pose, planar_velocity(pose.centre, goal.centre, gains.gain, gains.point_speed), gains.point_reach)


def projected(gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """Drive the look-ahead point to the goal."""
    return point(gains, pose._replace(centre=pose.ahead(gains.point_reach)), goal)


def to_pose(gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """Drive the robot to the goal's position and heading."""
    error = goal.centre.minus(pose.centre)
    # A robot exactly on its goal has bearing 0, which -0.0 would turn into pi.
    ahead = error.dot(goal.forward)
    bearing = angle(Vector(jnp.where(ahead == 0, 0.0, ahead), error.dot(goal.forward.left())))
    heading_error = wrap(bearing - (pose.heading - goal.heading))
    cos, sin = direction(heading_error)
    speed = gains.pose_gain * length(error) * cos
    straight = jnp.abs(heading_error) < 1e-6
    sinc = jnp.where(straight, 1, sin / jnp.where(straight, 1, heading_error))
    coupling = gains.pose_gain * cos * sinc * (heading_error + gains.pose_heading_gain * bearing)
    turn = gains.pose_turn_gain * heading_error + coupling
    fastest_rim = jnp.abs(speed) + jnp.abs(turn) * (gains.pose_wheel_base / 2)
    limit = gains.pose_wheel_rate * gains.pose_wheel_radius
    scale = limit / jnp.maximum(fastest_rim, limit)
    return Command(scale * speed, scale * turn)


def direct(gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """Pass on a policy's own (v, w), which is given in place of the goal's position."""
    return Command(*goal.centre)


CONTROLLERS: dict[str, Callable[[Parameters, Pose, Pose], Command]] = {
    "approach": approach,
    "point": point,
    "projected": projected,
    "pose": to_pose,
}
ALL_CONTROLLERS = CONTROLLERS | {"direct": direct}


def nominal(name: str, robot: Figures, gains: Parameters, pose: Pose, goal: Pose) -> Command:
    """The named controller's command. A holonomic robot drives straight at its goal, and turns only under `pose`."""
    command = ALL_CONTROLLERS[name](gains, pose, goal)
    if not robot.slides:
        return command
    holonomic = robot.holonomic * (name != "direct")
    error = goal.centre.minus(pose.centre)
    turn = gains.pose_turn_gain * wrap(goal.heading - pose.heading) * (name == "pose")
    speed, slide = gains.gain * error.dot(pose.forward), gains.gain * error.dot(pose.forward.left())
    return Command(
        jnp.where(holonomic, speed, command.speed), jnp.where(holonomic, turn, command.turn), holonomic * slide
    )
