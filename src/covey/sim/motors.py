"""Motors that take time to follow a command: a first-order lag, with a limit on acceleration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from covey.sim.derivatives import length
from covey.sim.figures import Figures
from covey.sim.motion import Command, Each, Pose, Vector, point_velocity
from covey.sim.robots import TICK


class Braking(NamedTuple):
    """What a robot would still do if it were told to stop now. The distance and the turn are upper bounds."""

    shift: Vector  # along its present course
    distance: Each
    turn: Each

    @classmethod
    def of(cls, robot: Figures, pose: Pose, velocity: Command) -> "Braking":
        speed = _ground_speed(velocity)
        seconds = robot.lag + speed * (0.5 / robot.max_acceleration)
        turning = robot.lag + jnp.abs(velocity.turn) * (0.5 / robot.max_turn_acceleration)
        course = point_velocity(pose, velocity, 0.0)
        return cls(Vector(seconds * course.x, seconds * course.y), seconds * speed, turning * velocity.turn)


def respond(robot: Figures, velocity: Command | None, command: Command) -> Command:
    """The velocity during a tick, given the last tick's, which is None if no robot coasts."""
    if velocity is None:
        return command
    change = jax.tree.map(lambda new, old: TICK / (robot.lag + TICK) * (new - old), command, velocity)
    most = TICK * robot.max_turn_acceleration
    turn = velocity.turn + jnp.clip(change.turn, -most, most)
    share = TICK / jnp.maximum(_ground_speed(change) * (1 / robot.max_acceleration), TICK)
    return jax.tree.map(lambda old, step: old + share * step, velocity, change)._replace(turn=turn)


def gentlest_command(robot: Figures, before: Command, after: Command) -> Command:
    """The command under which the lag alone changes the velocity so. It keeps to the acceleration limit."""
    return jax.tree.map(lambda old, new: old + (robot.lag + TICK) / TICK * (new - old), before, after)


def at_rest(robot: Figures, pose: Pose, velocity: Command | None) -> Pose:
    """Where each robot would stop. That pose answers a command at once, so the controller and the barrier act on it."""
    if velocity is None:
        return pose
    braking = Braking.of(robot, pose, velocity)
    half = braking.turn / 2  # a rotation by twice its arctangent needs no sine
    cos, sin = (1 - half * half) / (1 + half * half), 2 * half / (1 + half * half)
    forward = Vector(cos * pose.forward.x, cos * pose.forward.y).along(pose.forward.left(), sin)
    return Pose(pose.centre.along(braking.shift, 1), pose.heading + braking.turn, forward)


def _ground_speed(velocity: Command) -> Each:
    return jnp.abs(velocity.speed) if velocity.slide is None else length(Vector(velocity.speed, velocity.slide))
