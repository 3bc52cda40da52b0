"""A robot as a value, in metres, seconds and radians. Importing this does not import JAX."""

import math
from dataclasses import dataclass

TICK = 0.033  # the same for every robot
MAX_ROBOTS = 50
NO_HIT = -1.0  # what a ray reads with nothing in range

# The polygons that a picture draws under and over a robot's round body, in body radii.
WHEELS = [(-0.5, -1.15), (0.5, -1.15), (0.5, 1.15), (-0.5, 1.15)]
ARROW = [(0.75, 0), (-0.45, 0.5), (-0.15, 0), (-0.45, -0.5)]


@dataclass(frozen=True, kw_only=True)
class Robot:
    """A differential-drive robot with a round body."""

    radius: float
    max_speed: float  # the top speed of a wheel's rim
    wheel_base: float
    wheel_radius: float
    # Two robots collide if the points `collision_reach` ahead of their centres come within `collision_distance`.
    collision_reach: float
    collision_distance: float
    sensing_centre: float  # how far ahead of the centre lie the rays' frame, and the body that others' rays hit
    ray_origins: tuple[tuple[float, float], ...]
    ray_angles: tuple[float, ...]
    max_range: float
    encoder_counts: float  # in one turn of a wheel

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    @property
    def max_turn_rate(self) -> float:
        return 2 * self.max_speed / self.wheel_base

    @property
    def counts_per_metre(self) -> float:
        return self.encoder_counts / (2 * math.pi * self.wheel_radius)


ROBOTARIUM_FLEET_SIZE = 20
ROBOTARIUM_ROBOT = Robot(
    radius=0.055,
    max_speed=0.2,
    wheel_base=0.11,
    wheel_radius=0.016,
    collision_reach=0.025,
    collision_distance=0.135,
    sensing_centre=0.01,
    ray_origins=((-0.04, 0.04), (0, 0.06), (0.04, 0.05), (0.05, 0), (0.04, -0.05), (0, -0.06), (-0.04, -0.04)),
    ray_angles=tuple(math.pi * turn for turn in (1, 0.5, 0.25, 0, -0.25, -0.5, -1)),
    max_range=1.2,
    encoder_counts=28 * 100.37,
)
