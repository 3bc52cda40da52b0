"""Control barrier functions: the safe commands nearest to the nominal ones keep robots apart and off the walls.

Both barriers act on the look-ahead point p, `reach` ahead of each centre, with velocity q. The barrier function is
h = |p_i - p_j|^2 - radius^2, and each pair must satisfy dh/dt = 2 (p_i - p_j) . (q_i - q_j) >= -gain h^3 + margin.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from covey.sim.constants import ARENA, TOP_SPEED, WAYPOINT_BOX, WHEEL_BASE, WHEEL_RADIUS
from covey.sim.control import solver
from covey.sim.control.solver import DROPPED, MIN_OFFSET, Duals, IntervalConstraint, PairConstraints, PerRound
from covey.sim.motion import Command, Each, Number, Pose, Vector, point_velocity, steer
from covey.sim.solids import HalfPlane

GAIN = 150.0
CUTOFF = 0.45  # with the default gain, radius and speed limit, a pair beyond this cannot break its constraint
WHEEL_ERROR = 5 * WHEEL_RADIUS  # at the rim: what `robust` allows for on every wheel
WALL_GAP = 0.05  # how near to a wall `robust` lets a centre come
WALL_GAIN = TOP_SPEED / (ARENA[0] - WALL_GAP - WAYPOINT_BOX[0])  # full speed is allowed up to the waypoint box
STANDARD_WALL_SHARE = 0.4  # of the gain between robots
SOLID_GAP = 0.07  # how near to a solid a centre may come, whichever way the robot faces
LINEAR_GAIN = 4.0  # of the linear constraints, in 1/s. Unlike h^3, they push a robot back as soon as it is too near
MAX_PUSH = 0.15  # m/s
SAME_PLACE = 0.001  # centres that are nearer than this give no direction


@dataclass(frozen=True, kw_only=True)
class Barrier(ABC):
    reach: Number
    radius: Number
    gain: Number = GAIN
    cutoff: float = CUTOFF  # pairs that are further apart are dropped
    allowance: float = 0.0  # how far a robot may be from its predicted pose. With any, a drifting one is pushed back

    @property
    def wall_allowance(self) -> float:
        """Both barriers keep well clear of the walls already, so a small allowance adds nothing there."""
        return 0.4 * self.allowance if self.allowance > 0.01 else 0.0

    @abstractmethod
    def intervals(self, pose: Pose) -> list[IntervalConstraint]:
        """The constraints on each robot alone: its speed limit and the walls."""

    def margin(self, offset: Vector, forward: Vector) -> PerRound | float:
        """One robot's term in the robustness margin, halved like the rest of the pair's constraint."""
        return 0.0

    def off_solid(self, pose: Pose, plane: HalfPlane) -> IntervalConstraint:
        room = plane.distance(pose.ahead(self.reach)) - (self.reach + SOLID_GAP + self.allowance)
        return IntervalConstraint(plane.normal, -_approach_speed(room), -DROPPED)

    def cold_start(self, pose: Pose, planes: int = 0) -> Duals:
        """The solver's state when there is no earlier tick to start from."""
        return solver.zero_duals(pose.heading, planes + len(self.intervals(pose)))

    def pairs(self, pose: Pose) -> PairConstraints:
        partner = solver.partners(len(pose.heading))
        point = pose.ahead(self.reach)
        offset = point.minus(solver.of_partner(point, partner))
        h = offset.dot(offset) - self.radius**2
        margin = self.margin(offset, pose.forward) + self.margin(offset, solver.of_partner(pose.forward, partner))
        # A robot that is its own partner is dropped too, or its multiplier would grow and swamp the derivatives.
        limit = np.where(partner == np.arange(len(pose.heading)), 0, self.cutoff**2)
        near = offset.dot(offset) < limit.reshape(*partner.shape, *[1] * (pose.heading.ndim - 1))
        bound = margin - self.gain / 2 * h**3
        if self.allowance:
            bound = jnp.maximum(bound, LINEAR_GAIN / 2 * ((self.radius + 2 * self.allowance) ** 2 - offset.dot(offset)))
        return PairConstraints(_separating(offset, pose.centre, partner), jnp.where(near, bound, DROPPED))

    def filter(
        self, pose: Pose, nominal: Command, duals: Duals, sweeps: int, planes: Sequence[HalfPlane] = ()
    ) -> tuple[Command, Duals]:
        velocity = point_velocity(pose, nominal, self.reach)
        intervals = [*(self.off_solid(pose, plane) for plane in planes), *self.intervals(pose)]
        velocity, duals = solver.solve(velocity, self.pairs(pose), intervals, duals, sweeps)
        return steer(pose, velocity, self.reach), duals


def _separating(offset: Vector, centre: Vector, partner: Int[np.ndarray, "rounds robots"]) -> Vector:
    """The direction in which each pair must part, which is normally the offset between its look-ahead points.

    Where those coincide h has no gradient, so the centres give the direction, or else the robots' order does.
    """
    centres = centre.minus(solver.of_partner(centre, partner))
    order = np.sign(np.arange(len(centre.x)) - partner).reshape(*partner.shape, *[1] * (centre.x.ndim - 1))
    points_meet, centres_meet = offset.dot(offset) < MIN_OFFSET**2, centres.dot(centres) < SAME_PLACE**2
    x, y = jnp.where(centres_meet, MIN_OFFSET * order, centres.x), jnp.where(centres_meet, 0, centres.y)
    return Vector(jnp.where(points_meet, x, offset.x), jnp.where(points_meet, y, offset.y))


@dataclass(frozen=True, kw_only=True)
class Robust(Barrier):
    """The benchmark's barrier, which holds even if every wheel is off by `WHEEL_ERROR`, with walls added."""

    reach: Number = 0.05
    radius: Number = 0.2

    def margin(self, offset: Vector, forward: Vector) -> PerRound:
        # The worst errors either add up to speed or oppose each other in a turn.
        sideways = jnp.abs(offset.dot(forward.left())) * (2 * self.reach / WHEEL_BASE)
        return WHEEL_ERROR * jnp.maximum(jnp.abs(offset.dot(forward)), sideways)

    def intervals(self, pose: Pose) -> list[IntervalConstraint]:
        lever = WHEEL_BASE / 2 / self.reach
        length = (1 + lever**2) ** 0.5
        forward = Vector(pose.forward.x / length, pose.forward.y / length)
        wheels = [
            IntervalConstraint(forward.along(forward.left(), side * lever), -TOP_SPEED / length, TOP_SPEED / length)
            for side in (-1, 1)
        ]
        backwards, forwards = (_speed_to_wall(pose, sign, self) for sign in (-1, 1))
        if self.allowance:  # in a corner, a robot may be too near to one wall ahead and to another behind
            conflict = jnp.minimum(backwards + forwards, 0) / 2
            backwards, forwards = backwards - conflict, forwards - conflict
        return [IntervalConstraint(pose.forward, -backwards, forwards), *wheels]


def _approach_speed(room: Each) -> Each:
    return jnp.maximum(LINEAR_GAIN * room, -MAX_PUSH)


def _speed_to_wall(pose: Pose, sign: int, barrier: Barrier) -> Each:
    """How fast a robot may drive forwards (+1) or backwards (-1). Turning never moves the centre, so it stays free."""
    limits = []
    for position, forward, half in zip(pose.centre, pose.forward, ARENA, strict=True):
        room = half - WALL_GAP - barrier.wall_allowance - sign * jnp.sign(forward) * position
        limit = WALL_GAIN * jnp.maximum(room, 0) / jnp.maximum(jnp.abs(forward), 1e-6)
        if barrier.allowance:
            # The push fades for a robot that faces along the wall, since driving cannot take it away from there.
            push = _approach_speed(room / jnp.maximum(jnp.abs(forward), 0.5) ** 2 * jnp.abs(forward))
            limit = jnp.where(room < 0, push, limit)
        limits.append(limit)
    return jnp.minimum(*limits)


@dataclass(frozen=True, kw_only=True)
class Standard(Barrier):
    """The official simulator's barrier with boundaries. Its speed limit is an octagon, and it ignores the wheels."""

    reach: Number = 0.03
    radius: Number = 0.18
    speed_limit: Number = TOP_SPEED
    walls: bool = True

    def intervals(self, pose: Pose) -> list[IntervalConstraint]:
        octagon = self.speed_limit * math.cos(math.pi / 8)

        def facing(x: float, y: float) -> Vector:
            return Vector(jnp.asarray(x), jnp.asarray(y))

        def towards_wall(distance: Each) -> Each | float:
            if not self.walls:
                return octagon
            speed = STANDARD_WALL_SHARE * self.gain * (distance - self.radius / 2) ** 3
            if self.allowance:
                speed = jnp.minimum(speed, LINEAR_GAIN * (distance - self.radius / 2 - self.wall_allowance))
            return jnp.clip(speed, -octagon, octagon)

        x, y = pose.ahead(self.reach)
        diagonal = math.sqrt(0.5)
        return [
            IntervalConstraint(facing(diagonal, diagonal), -octagon, octagon),
            IntervalConstraint(facing(diagonal, -diagonal), -octagon, octagon),
            IntervalConstraint(facing(1.0, 0.0), -towards_wall(ARENA[0] + x), towards_wall(ARENA[0] - x)),
            IntervalConstraint(facing(0.0, 1.0), -towards_wall(ARENA[1] + y), towards_wall(ARENA[1] - y)),
        ]


BARRIERS: dict[str, Barrier | None] = {"robust": Robust(), "standard": Standard(), "none": None}
