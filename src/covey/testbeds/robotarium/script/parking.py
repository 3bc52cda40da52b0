"""Bringing the robots to an episode's start poses.

The testbed's start-up threads each robot between those that have arrived, under a barrier that keeps them 0.25 m apart.
It crawls or deadlocks on a tight arrangement, and never gives up. So it is asked for the start poses pushed well apart,
and the script parks the robots from there. They then only draw together, and none has to pass another.

The start-up frees a robot from a deadlock with a detour, but not its robots 0 and 1 once a third has arrived. Those two
deadlock each other most often when their goals lie along the rows of chargers, so they get goals that lie across them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from covey.env.starts import CLEARANCE
from covey.sim.control.barriers import Robust, Standard
from covey.sim.control.solver import PerRound
from covey.sim.control.tick import ControlLoop, Poses
from covey.sim.disturbances import DisturbanceState
from covey.sim.motion import Pose, Vector, wrap
from covey.sim.solids import Solids, distances
from covey.sim.wheeled import Wheeled
from covey.sim.world import World
from covey.testbeds.control import Commands, ControlState, Found, Latency, control_tick
from covey.testbeds.robotarium.constants import ARENA, ROBOT

WAYPOINT_BOX = Wheeled().waypoint_box(ARENA, ROBOT).half
START_UP_GAP = 0.6  # between centres. Twenty robots still fit, and the start-up's barrier lets a robot pass between two
FIRST_TWO_GAP, FIRST_TWO_OFFSET = 1.3, 0.1  # along y and along x, between the goals of the testbed's robots 0 and 1
MAX_ITERATIONS = 2000
PARKING_SECONDS = 30  # after which the episode begins wherever the robots are

BARRIER_GAIN = 3000.0  # with the usual gain, robots crawl once they are 0.3 m apart
SPEED, TURN_RATE, GAIN, TURN_GAIN = 0.15, 2.0, 2.0, 4.0
# A robot turns to its heading once it is within the first distance, and drives again if it is pushed beyond the second.
ARRIVED, POSITION_TOLERANCE, HEADING_TOLERANCE = 0.03, 0.05, 0.15

PoseArray = Float[np.ndarray, "robots 3"]


@dataclass(frozen=True, kw_only=True)
class ParkingBarrier(Robust):
    """The `standard` barrier between robots, because `robust` keeps them further apart than many tasks start them.

    At the walls it is `robust`, because `standard` does not let a robot face a wall and reverse away from it.
    """

    distances = staticmethod(Standard.distances)

    def margin(self, offset: Vector, forward: Vector, whose: Callable) -> PerRound:
        return jnp.zeros_like(offset.x)


class ParkingLoop(ControlLoop):
    def _barrier(self) -> ParkingBarrier:
        return ParkingBarrier.of(self.robot, self.arena, gain=BARRIER_GAIN, allowance=self.allowance)


class ParkingState(NamedTuple):
    loop: ControlState
    arrived: Bool[Array, " robots"]


class Parking:
    """The drive from `requested`, the poses that the testbed is asked for, to `start`.

    It ignores solids, as the start-up does: on the testbed they are projected images.
    """

    def __init__(self, world: World, poses: PoseArray, solids: Solids | None, max_latency: int) -> None:
        """`world` compensates for the disturbances to allow for, and `poses` are the task's."""
        self.control = ParkingLoop(replace(world, actions="velocity"))
        self.max_latency, self.start = max_latency, np.array(poses, float)
        self.requested, self.order = across_the_arena(spread(self.start, START_UP_GAP))
        self.needed = not np.array_equal(self.requested, self.start)
        if self.needed:  # a start that the barrier forbids gives way to the nearest that it allows
            barrier = self.control.barrier
            assert barrier is not None
            self.start[:, :2] = np.clip(self.start[:, :2], np.negative(WAYPOINT_BOX), WAYPOINT_BOX)
            self.start = spread(self.start, float(barrier.radius + 2 * (barrier.reach + barrier.allowance)), solids)

    def begin_parking(self, poses: Poses) -> tuple[ParkingState]:
        """The parking's first state, with the robots where the testbed has put them."""
        drawn = DisturbanceState.draw(self.control.world, jax.random.key(0), poses)
        disturbance = drawn.undisturbed(self.max_latency).at(poses)
        return (ParkingState(ControlState.fresh(self.control, poses, None, disturbance), jnp.zeros(len(poses), bool)),)

    def park(
        self, poses: Poses, state: ParkingState, latency: Latency, found: Found
    ) -> tuple[Commands, ParkingState, Bool[Array, ""]]:
        """One tick of the drive to the start poses, under the safety filter, and whether every robot is parked."""
        assert state.loop.disturbance and state.loop.disturbance.estimate
        pose, goal = Pose.unpack(state.loop.disturbance.estimate.predicted), Pose.unpack(jnp.asarray(self.start))
        error, misaligned = goal.centre.minus(pose.centre), wrap(goal.heading - pose.heading)
        ahead, left, distance = error.dot(pose.forward), error.dot(pose.forward.left()), jnp.hypot(*error)
        arrived = distance < jnp.where(state.arrived, POSITION_TOLERANCE, ARRIVED)
        bearing = jnp.arctan2(jnp.where(ahead < 0, -left, left), jnp.abs(ahead))  # it reverses to a goal behind it
        # With one gain for the team, all cover the same share of their way, and none finds its place walled in.
        speed = ahead * jnp.where(arrived, GAIN, SPEED / jnp.maximum(distance.max(), SPEED / GAIN) * jnp.cos(bearing))
        turn = jnp.clip(TURN_GAIN * jnp.where(arrived, misaligned, bearing), -TURN_RATE, TURN_RATE)
        nominal = jnp.column_stack([speed, turn, jnp.zeros_like(turn)])
        commands, loop, _ = control_tick(self.control, poses, nominal, state.loop, latency, found)
        parked = jnp.all(found & arrived & (jnp.abs(misaligned) < HEADING_TOLERANCE))
        return commands, ParkingState(loop, arrived), parked


def across_the_arena(poses: PoseArray) -> tuple[PoseArray, list[int]]:
    """Move the lowest and the highest robot apart, and list the robots in the testbed's order, with those two first."""
    poses, order = poses.copy(), list(range(len(poses)))
    if len(poses) < 3:
        return poses, order
    low, *_, high = np.argsort(poses[:, 1], kind="stable").tolist()
    if poses[high, 1] - poses[low, 1] < FIRST_TWO_GAP:
        room = WAYPOINT_BOX[1] - FIRST_TWO_GAP / 2
        middle = np.clip(poses[[low, high], 1].mean(), -room, room)
        poses[[low, high], 1] = middle - FIRST_TWO_GAP / 2, middle + FIRST_TWO_GAP / 2
    if abs(poses[high, 0] - poses[low, 0]) < FIRST_TWO_OFFSET / 2:  # from opposite chargers, they could meet head-on
        poses[high, 0] -= np.copysign(FIRST_TWO_OFFSET, poses[high, 0])
    return poses, [low, high, *(robot for robot in order if robot not in (low, high))]


def spread(poses: PoseArray, gap: float, solids: Solids | None = None) -> PoseArray:
    """Push the robots `gap` apart, as far as there is room in the arena and outside the solids."""
    poses = np.array(poses, float)
    # Robots in one place, or in one line, would otherwise never find a way apart.
    jitter = np.random.default_rng(0)
    for _ in range(MAX_ITERATIONS):
        offsets = poses[:, None, :2] - poses[:, :2]
        gaps = np.linalg.norm(offsets, axis=-1) + np.diag([2 * gap] * len(poses))
        overlaps = np.where(gaps < gap - 1e-5, gap + 0.002 - gaps, 0)
        escapes = np.zeros((len(poses), 2)) if solids is None else np.asarray(_out_of(solids, poses[:, :2]))
        if not (overlaps.any() or escapes.any()):
            break
        pushes = (offsets * (overlaps / (gaps + 1e-9))[..., None]).sum(axis=1) / 3 + escapes
        pushes += overlaps.max(axis=1, keepdims=True) * jitter.normal(0, 0.05, pushes.shape)
        poses[:, :2] = np.clip(poses[:, :2] + pushes, np.negative(WAYPOINT_BOX), WAYPOINT_BOX)
    return poses


@jax.jit
def _out_of(solids: Solids, positions: Float[Array, "robots 2"]) -> Float[Array, "robots 2"]:
    distance, away = distances(solids, Vector(*positions.T))
    depth = jnp.where(distance < CLEARANCE - 1e-5, CLEARANCE + 0.002 - distance, 0)
    return jnp.column_stack([(depth * part).sum(axis=0) for part in away])
