"""How a differential-drive robot moves, in metres, seconds and radians.

Inside the simulator each coordinate is an array of its own, with robots first and any batch of environments last.
Neighbours in memory are then the same robot in different environments, which is what vector instructions want.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from covey.sim.robots import TICK, Robot

Each = Float[Array, "robots *batch"]
Number = float | Float[Array, ""]  # a gain or a distance, which may be traced


class Vector(NamedTuple):
    x: Each
    y: Each

    def dot(self, other: "Vector") -> Each:
        return self.x * other.x + self.y * other.y

    def minus(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y)

    def along(self, direction: "Vector", amount: ArrayLike) -> "Vector":
        """This vector plus `amount` times `direction`."""
        return Vector(self.x + amount * direction.x, self.y + amount * direction.y)

    def left(self) -> "Vector":
        """This vector rotated by 90 degrees anticlockwise."""
        return Vector(-self.y, self.x)


class Pose(NamedTuple):
    centre: Vector
    heading: Each
    forward: Vector  # the heading's cosine and sine, kept because every part of a tick needs them

    @classmethod
    def at(cls, centre: Vector, heading: Each) -> Self:
        return cls(centre, heading, direction(heading))

    @classmethod
    def unpack(cls, rows: Float[Array, "*batch robots 3"]) -> Self:
        x, y, heading = rows.T
        return cls.at(Vector(x, y), wrap(heading))

    def pack(self) -> Float[Array, "*batch robots 3"]:
        return jnp.stack([*self.centre, self.heading]).T

    def ahead(self, distance: Number) -> Vector:
        return self.centre.along(self.forward, distance)


class Command(NamedTuple):
    speed: Each
    turn: Each

    def pack(self) -> Float[Array, "*batch robots 2"]:
        return jnp.stack(self).T


def wrap(angle: Each) -> Each:
    """Wrap into [-pi, pi]. An angle that is already in that range is returned exactly."""
    return angle - 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))


def direction(angle: Each) -> Vector:
    """Cosine and sine of an angle in [-pi, pi], to float32's precision, from Taylor series of its half.

    XLA's own `cos` and `sin` are scalar calls on a CPU, and took a fifth of a tick.
    """
    square = angle * angle
    cos = sin = 0.0
    for n in range(12, -1, -2):
        sign = (-1) ** (n // 2)
        cos = cos * square + sign / (2**n * math.factorial(n))
        sin = sin * square + sign / (2 ** (n + 1) * math.factorial(n + 1))
    sin = sin * angle
    length = cos**2 + sin**2
    return Vector((cos**2 - sin**2) / length, 2 * sin * cos / length)


def point_velocity(pose: Pose, command: Command, reach: Number) -> Vector:
    """The velocity that a command gives the point `reach` ahead of the centre."""
    forward = pose.forward
    return Vector(command.speed * forward.x, command.speed * forward.y).along(forward.left(), reach * command.turn)


def steer(pose: Pose, velocity: Vector, reach: Number) -> Command:
    """The command that gives the point `reach` ahead of the centre this velocity."""
    return Command(velocity.dot(pose.forward), velocity.dot(pose.forward.left()) / reach)


def wheel_speeds(robot: Robot, command: Command) -> tuple[Each, Each]:
    """The speeds that a command asks of the left and right wheels."""
    spin = command.turn * (robot.wheel_base / 2)
    return command.speed - spin, command.speed + spin


def from_wheel_speeds(robot: Robot, left: Each, right: Each) -> Command:
    """The command for these wheel speeds. Each wheel is clipped on its own, as on the robot, which bends the path."""
    left, right = (jnp.clip(rim, -robot.max_speed, robot.max_speed) for rim in (left, right))
    return Command((left + right) / 2, (right - left) / robot.wheel_base)


def limit_wheels(robot: Robot, command: Command) -> Command:
    return from_wheel_speeds(robot, *wheel_speeds(robot, command))


def move(pose: Pose, command: Command) -> Pose:
    """Integrate a command for one tick by explicit Euler. The command must be within the wheel limit."""
    return Pose.at(pose.centre.along(pose.forward, TICK * command.speed), wrap(pose.heading + TICK * command.turn))
