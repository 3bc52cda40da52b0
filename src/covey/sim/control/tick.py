"""One tick of control: what training, evaluation and an exported script all run."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from covey.sim.arena import ROBOTARIUM_ARENA, Arena
from covey.sim.control.barriers import BARRIERS, Barrier
from covey.sim.control.compensation import PoseEstimate, Sent
from covey.sim.control.controllers import ALL_CONTROLLERS
from covey.sim.control.guard import guard
from covey.sim.control.parameters import Parameters, parameters_of
from covey.sim.control.solver import Duals
from covey.sim.derivatives import angle
from covey.sim.motion import Command, Pose, Vector, limit_wheels, move
from covey.sim.robots import ROBOTARIUM_ROBOT, TICK, Robot
from covey.sim.safety import Active, Flags
from covey.sim.solids import REFRESH_TICKS, HalfPlane, Solids, nearest_two
from covey.sim.world import World

MAX_BETA = 0.03  # a larger gain would oscillate if the latency were misjudged
TRACKING_TICKS = 3  # about how long the estimate takes to notice a change

Poses = Float[Array, "robots 3"]


class FilterState(NamedTuple):
    """What the safety filter carries from tick to tick within a time step."""

    duals: Duals | None
    planes: tuple[HalfPlane, ...] = ()  # the half-planes of each robot's nearest solids
    ticks: Int[Array, ""] | None = None  # the ticks so far, if there are solids


class Tick(NamedTuple):
    command: Command  # within the wheel limit
    pose: Pose  # after the tick
    guarded: Flags
    state: FilterState


@dataclass(frozen=True)
class ControlLoop:
    """The controller, the safety filter and the compensation that `world` chooses, for a robot in an arena."""

    world: World
    robot: Robot = ROBOTARIUM_ROBOT
    arena: Arena = ROBOTARIUM_ARENA

    @property
    def parameters(self) -> Parameters:
        return parameters_of(self.robot)

    @property
    def tracking_gains(self) -> tuple[float, float]:
        """The alpha-beta filter's gains: steady-state Kalman for a random walk, and Benedict and Bordner's beta."""
        world = self.world
        wander = TICK * (self.parameters.min_wander + 2 * world.action_noise + self.robot.max_speed * world.wheel_error)
        alpha = 2 / (1 + math.hypot(1, 2 * world.pose_noise / wander))
        return alpha, min(alpha**2 / (2 - alpha), MAX_BETA)

    @property
    def allowance(self) -> float:
        """How far a robot may be from the pose that the safety filter is given."""
        world, speed = self.world, self.robot.max_speed
        if not world.compensating:
            return min(world.latency_ticks * TICK * speed + 2 * world.pose_noise, self.parameters.max_allowance)
        unforeseen = 3 * world.action_noise + speed * world.wheel_error  # until the filter has tracked it
        seconds, unknown = (world.latency_ticks + TRACKING_TICKS) * TICK, world.latency_ticks - world.assumed_latency
        error = world.pose_noise + unforeseen * seconds + unknown * TICK * speed + 0.001  # never 0, which is off
        return min(error, self.parameters.max_prediction_error)

    @cached_property
    def barrier(self) -> Barrier | None:
        kind = BARRIERS[self.world.barrier]
        return kind and kind.of(self.robot, self.arena, allowance=self.allowance if self.world.compensating else 0.0)

    def cold_start(self, pose: Pose, solids: Solids | None = None) -> FilterState:
        """The state at the start of a time step. The old multipliers are of little use for new goals."""
        if self.barrier is None or solids is None:
            return FilterState(self.barrier and self.barrier.cold_start(pose))
        unset = HalfPlane(pose.forward, pose.heading)  # until the first tick
        return FilterState(self.barrier.cold_start(pose, planes=2), (unset, unset), jnp.int32(0))

    def command(
        self, pose: Pose, goal: Pose, state: FilterState, sweeps: int, solids: Solids | None, active: Active = None
    ) -> tuple[Command, FilterState]:
        """Apply the nominal controller, then the barrier's QP, then the wheel limit."""
        command = ALL_CONTROLLERS[self.world.active_controller](self.robot, self.parameters, pose, goal)
        barrier, (duals, planes, ticks) = self.barrier, state
        if barrier and solids is not None and ticks is not None:
            point = pose.ahead(barrier.reach)
            planes = jax.lax.cond(ticks % REFRESH_TICKS == 0, lambda: nearest_two(solids, point), lambda: state.planes)
            ticks += 1
        if barrier and duals:
            command, duals = barrier.filter(pose, command, duals, sweeps, planes, active)
        return limit_wheels(self.robot, command), FilterState(duals, planes, ticks)

    def tick(
        self, pose: Pose, goal: Pose, state: FilterState, solids: Solids | None = None, active: Active = None
    ) -> Tick:
        command, state = self.command(pose, goal, state, self.world.sweeps, solids, active)
        moved, held = move(pose, command), jnp.zeros(pose.heading.shape, bool)
        if self.barrier:
            held = guard(self.robot, self.arena, pose, moved, self.allowance, solids, active)
        command = Command(*(jnp.where(held, 0, part) for part in command))
        return Tick(command, jax.tree.map(lambda old, new: jnp.where(held, old, new), pose, moved), held, state)

    def compensated_tick(
        self,
        measured: Pose,
        goal: Pose,
        state: FilterState,
        sent: Sent,
        estimate: PoseEstimate,
        solids: Solids | None,
        active: Active = None,
    ) -> tuple[Tick, PoseEstimate]:
        """Run a tick on the poses predicted for when its command will begin to act."""
        estimate = estimate.corrected(measured, *self.tracking_gains, self.parameters)
        tick = self.tick(estimate.prediction(sent), goal, state, solids, active)
        command = limit_wheels(self.robot, estimate.cancelling_drift(tick.command))
        return tick._replace(command=command), estimate.advanced(sent, command, tick.pose)

    def goals(self, poses: Poses, waypoints: Float[Array, "robots size"]) -> Poses:
        """Turn waypoints into goal poses. A robot whose waypoint is NaN or infinite gets a goal that keeps it still.

        The kernels would otherwise disagree: C++ clips NaN to a limit, and JAX spreads it to every robot.
        """
        finite = jnp.isfinite(waypoints).all(axis=1, keepdims=True)
        return jnp.where(finite, self._with_headings(poses, waypoints), self._at_rest(poses))

    def _with_headings(self, poses: Poses, waypoints: Float[Array, "robots size"]) -> Poses:
        """For the `pose` controller, a waypoint without a heading gets the direction in which it lies."""
        if waypoints.shape[-1] == 3:
            return waypoints
        if self.world.controller != "pose":
            return jnp.pad(waypoints, [(0, 0), (0, 1)])
        way = Vector(*(waypoints - poses[:, :2]).T)
        return jnp.column_stack([waypoints, jnp.where(way.dot(way) > 0, angle(way), poses[:, 2])])

    def _at_rest(self, poses: Poses) -> Poses:
        """The goals for which the controller asks for no motion."""
        if self.world.active_controller == "projected":
            pose = Pose.unpack(poses)
            return pose._replace(centre=pose.ahead(self.parameters.point_reach)).pack()
        return jnp.zeros_like(poses) if self.world.active_controller == "direct" else poses
