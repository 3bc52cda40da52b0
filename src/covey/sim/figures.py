"""What follows from a robot's figures. Importing this does not import JAX.

A figure is a Python number if the whole team shares it, and otherwise an array with an entry for each robot. Everything
here is plain arithmetic, so that shared figures stay numbers, which both kernels compile as constants.
"""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covey.sim.robots import Robot

Figure = Any  # a float, or Float[Array, "robots *batch"]

UNIT_RADIUS, UNIT_SPEED = 0.055, 0.2  # the Robotarium's robot's, for which tasks and gains are written


def shared(figure: Figure) -> bool:
    return isinstance(figure, int | float)


def ever(figure: Figure) -> bool:
    """Whether a figure may be other than 0 for some robot."""
    return not shared(figure) or bool(figure)


def choose(condition: Figure, then: Figure, otherwise: Figure) -> Figure:
    """`where`, for finite figures."""
    if shared(condition):
        return then if condition else otherwise
    return condition * then + (1 - condition) * otherwise


def lesser(a: Figure, b: Figure) -> Figure:
    return choose(a < b, a, b)


def greater(a: Figure, b: Figure) -> Figure:
    return choose(a > b, a, b)


class Figures:
    """The figures of one `Robot`, or of a team's `Robots`."""

    radius: Figure
    max_speed: Figure
    max_turn_rate: Figure
    wheel_base: Figure
    max_acceleration: Figure
    lag: Figure
    collision_reach: float
    if TYPE_CHECKING:

        @property
        def holonomic(self) -> Figure:
            """1 for a robot that can drive sideways, and otherwise 0."""

        @property
        def throttle(self) -> Figure:
            """The share of its top speed that a task allows."""

        @property
        def largest(self) -> "Robot":
            """A robot with the greatest value of each figure."""
            ...

    @property
    def diameter(self) -> Figure:
        return 2 * self.radius

    @property
    def relative_size(self) -> Figure:
        """Its radius, as a multiple of that of the Robotarium's robot."""
        return self.radius / UNIT_RADIUS

    @property
    def relative_speed(self) -> Figure:
        """Its top speed, as a multiple of that of the Robotarium's robot."""
        return self.max_speed / UNIT_SPEED

    @property
    def collision_distance(self) -> Figure:
        """Two robots collide if the points `collision_reach` ahead of their centres come this near."""
        return self.diameter + self.collision_reach

    @property
    def track(self) -> Figure:
        """The distance between the wheels, which are at the body's edge if no wheel base is given."""
        return choose(self.wheel_base > 0, self.wheel_base, self.diameter)

    @property
    def speed_limit(self) -> Figure:
        return self.throttle * self.max_speed

    @property
    def wheel_limit(self) -> Figure:
        """The top speed of a wheel's rim. Without a wheel base, it is too high to bind."""
        return self.speed_limit + choose(self.wheel_base > 0, 0.0, self.throttle * self.max_turn_rate * self.radius)

    @property
    def inverse_limits(self) -> tuple[Figure, Figure]:
        """1 over the top speed and over the top turn rate, or 0 for a limit that the wheels' own implies."""
        by_wheels = self.wheel_base > 0
        speed_implied = by_wheels * (1 - self.holonomic)
        turn_implied = by_wheels * (self.max_turn_rate * self.wheel_base >= 1.9999 * self.max_speed)
        return choose(speed_implied, 0.0, 1 / self.max_speed), choose(turn_implied, 0.0, 1 / self.max_turn_rate)

    @property
    def max_turn_acceleration(self) -> Figure:
        return 2 * self.max_acceleration / self.track

    @property
    def coasts(self) -> bool:
        """Whether any robot takes time to change its velocity, which is then part of the state."""
        return ever(self.lag) or ever(self.max_acceleration < math.inf)

    @property
    def slides(self) -> bool:
        """Whether any robot is holonomic. Every command then has a third part."""
        return ever(self.holonomic)
