"""The gains, distances and limits of the controllers and the safety filter. The kernel is compiled with these too."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from covey.sim.robots import ROBOTARIUM_ROBOT, Robot


def _quantity(value: float, m: int = 0, s: int = 0) -> Any:
    """A value for the Robotarium's robot, with the powers of metres and seconds in its unit."""
    return field(default=value, metadata={"m": m, "s": s})


@dataclass(frozen=True, kw_only=True)
class Parameters:
    # The controllers.
    gain: float = _quantity(0.8, s=-1)
    turn_gain: float = _quantity(3.0, m=-1, s=-1)
    point_speed: float = _quantity(0.15, m=1, s=-1)
    point_reach: float = _quantity(0.03, m=1)
    pose_gain: float = _quantity(1.0, s=-1)
    pose_turn_gain: float = _quantity(2.7, s=-1)
    pose_heading_gain: float = _quantity(1.0)
    pose_wheel_rate: float = _quantity(10.0, s=-1)
    pose_wheel_base: float = _quantity(0.105, m=1)  # the official controller still assumes the older robot
    waypoint_margin: float = _quantity(0.1, m=1)  # no waypoint is nearer to a wall

    # The barriers. A reach is how far the look-ahead point lies ahead, and a radius how far apart two such points stay.
    robust_reach: float = _quantity(0.05, m=1)
    robust_radius: float = _quantity(0.2, m=1)
    standard_reach: float = _quantity(0.03, m=1)
    standard_radius: float = _quantity(0.18, m=1)
    barrier_gain: float = _quantity(150.0, m=-4, s=-1)
    cutoff: float = _quantity(0.45, m=1)  # with these gains and radii, a pair beyond it cannot break its constraint
    wheel_rate_error: float = _quantity(5.0, s=-1)  # the error in each wheel's rate that `robust` allows for
    wall_gap: float = _quantity(0.05, m=1)  # how near to a wall `robust` lets a centre come
    standard_wall_share: float = _quantity(0.4, m=2)  # the walls' gain, as a multiple of `barrier_gain`
    solid_gap: float = _quantity(0.07, m=1)  # how near to a solid a centre may come, whichever way the robot faces
    linear_gain: float = _quantity(4.0, s=-1)  # unlike h^3, a linear constraint pushes back a robot that is too near
    max_push: float = _quantity(0.15, m=1, s=-1)
    guard_margin: float = _quantity(0.005, m=1)

    # The allowance for disturbances, and compensation.
    wall_slack: float = _quantity(0.01, m=1)  # a smaller allowance is ignored at walls, where both barriers have room
    max_allowance: float = _quantity(0.03, m=1)  # more would keep robots further apart than the barriers do, and jam
    max_prediction_error: float = _quantity(0.05, m=1)  # the same with compensation, whose barriers widen with it
    min_wander: float = _quantity(0.01, m=1, s=-1)  # the least process noise that the pose filter assumes
    max_drift_speed: float = _quantity(0.15, m=1, s=-1)  # these two bound the estimate for a robot that is stuck
    max_drift_turn: float = _quantity(0.8, s=-1)


@cache
def parameters_of(robot: Robot) -> Parameters:
    """By dimensional analysis: a robot that is larger or faster in proportion drives the same paths, to scale."""
    length = robot.radius / ROBOTARIUM_ROBOT.radius
    time = length / (robot.max_speed / ROBOTARIUM_ROBOT.max_speed)
    scales = {x.name: length ** x.metadata["m"] * time ** x.metadata["s"] for x in fields(Parameters)}
    return Parameters(**{name: getattr(Parameters, name) * scale for name, scale in scales.items()})
