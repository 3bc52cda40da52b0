"""How a wheeled robot moves, in metres, seconds and radians.

Inside the simulator each coordinate is an array of its own, with robots first and any batch of environments last.
Neighbours in memory are then the same robot in different environments, which is what vector instructions want.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from covey.sim.figures import Figure, Figures, choose, ever, greater
from covey.sim.robots import TICK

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
    """A velocity in the robot's own frame."""

    speed: Each
    turn: Each
    slide: Each | None = None  # the speed to the left, or None if no robot is holonomic

    @classmethod
    def unpack(cls, rows: Float[Array, "*batch robots parts"]) -> Self:
        return cls(*rows.T)

    def pack(self) -> Float[Array, "*batch robots parts"]:
        return jnp.stack(jax.tree.leaves(self)).T

    def scaled(self, factor: ArrayLike) -> "Command":
        return jax.tree.map(lambda part: factor * part, self)


def at_standstill(robot: Figures, robots: int) -> Float[Array, "robots parts"]:
    return jnp.zeros((robots, 2 + robot.slides))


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
    forward, left = pose.forward, reach * command.turn
    left = left if command.slide is None else left + command.slide
    return Vector(command.speed * forward.x, command.speed * forward.y).along(forward.left(), left)


def steer(pose: Pose, velocity: Vector, reach: Number, holonomic: Figure = 0.0, turn: ArrayLike = 0.0) -> Command:
    """The command that gives the point `reach` ahead of the centre this velocity.

    A holonomic robot has no reach. It drives sideways, and is free to `turn`.
    """
    speed, left = velocity.dot(pose.forward), velocity.dot(pose.forward.left())
    if not ever(holonomic):
        return Command(speed, left / reach)
    return Command(speed, jnp.where(holonomic, turn, left / choose(holonomic, 1.0, reach)), holonomic * left)


def wheel_speeds(robot: Figures, command: Command) -> tuple[Each, Each]:
    """The speeds that a command asks of the left and right wheels."""
    spin = command.turn * (robot.track / 2)
    return command.speed - spin, command.speed + spin


def from_wheel_speeds(robot: Figures, left: Each, right: Each, slide: Each | None = None) -> Command:
    """The command for these wheel speeds. Each wheel is clipped on its own, as on the robot, which bends the path."""
    left, right = (jnp.clip(rim, -robot.wheel_limit, robot.wheel_limit) for rim in (left, right))
    return Command((left + right) / 2, (right - left) / robot.track, slide)


def limit_wheels(robot: Figures, command: Command) -> Command:
    """Slow the whole command to the top speed and turn rate, which keeps its path, and then clip the wheels."""
    per_speed, per_turn = robot.inverse_limits
    if ever(per_speed) or ever(per_turn):
        squared = command.speed**2 if command.slide is None else command.speed**2 + command.slide**2
        asked = jnp.maximum(squared * per_speed**2, (command.turn * per_turn) ** 2)
        command = command.scaled(robot.throttle / jnp.sqrt(jnp.maximum(asked, greater(robot.throttle**2, 1e-12))))
    return from_wheel_speeds(robot, *wheel_speeds(robot, command), command.slide)


def move(pose: Pose, command: Command) -> Pose:
    """Integrate a velocity for one tick by explicit Euler."""
    centre = pose.centre.along(pose.forward, TICK * command.speed)
    if command.slide is not None:
        centre = centre.along(pose.forward.left(), TICK * command.slide)
    return Pose.at(centre, wrap(pose.heading + TICK * command.turn))
