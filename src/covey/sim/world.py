"""The `world` settings, and one tick of control: what training, evaluation and the exported script all run."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int

from covey.sim.constants import TICK, TOP_SPEED
from covey.sim.control.barriers import BARRIERS, Barrier
from covey.sim.control.compensation import Estimate, Sent
from covey.sim.control.controllers import ALL_CONTROLLERS, POINT_REACH
from covey.sim.control.guard import guard
from covey.sim.control.solver import Duals
from covey.sim.derivatives import angle
from covey.sim.motion import Command, Pose, Vector, limit_wheels, move
from covey.sim.presets import Disturbances, Share
from covey.sim.solids import REFRESH_TICKS, HalfPlane, Solids, nearest_two

MAX_SWEEPS = 10_000
MAX_ALLOWANCE = 0.03  # more would keep robots further apart than the barriers do, and jam them
MAX_PREDICTION_ERROR = 0.05  # the same limit with compensation, whose barriers widen with it
MAX_BETA = 0.03  # more would oscillate if the latency were misjudged
TRACKING_TICKS = 3  # about how long the estimate takes to notice a change
EVERYWHERE = 100.0  # a radio range that reaches every robot

BarrierName = Literal["robust", "standard", "none"]
ControllerName = Literal["approach", "point", "projected", "pose"]
KernelName = Literal["auto", "jax", "native"]


class FilterState(NamedTuple):
    """What the safety filter carries from tick to tick within a time step."""

    duals: Duals | None
    planes: tuple[HalfPlane, ...] = ()  # of the solids that were nearest to each robot
    ticks: Int[Array, ""] | None = None  # so far, if there are solids


class Tick(NamedTuple):
    command: Command  # within the wheel limit
    pose: Pose  # after the tick
    guarded: Bool[Array, " robots *batch"]
    state: FilterState


@dataclass(frozen=True, kw_only=True)
class World(Disturbances):
    barrier: BarrierName = "robust"
    """The control barrier function that keeps robots apart and inside the arena. `none` also turns off the guard."""
    controller: ControllerName = "approach"
    """The controller that drives a robot to its waypoint. Velocity actions use no controller."""
    control: Literal["tick", "held"] = "tick"
    """How often the controller and the safety filter run. `tick` runs them at every tick. `held` is a zero-order hold:
    the command is computed once in each time step."""
    sweeps: Annotated[int, Interval(ge=1, le=MAX_SWEEPS)] = 4
    """The number of solver iterations for the barrier's quadratic program at each tick. A dense crowd may need more."""
    kernel: KernelName = "auto"
    """The implementation of the simulator. `native` is C++ for CPUs, and `jax` runs on any device. `auto` takes the
    native kernel where it can be built and used."""
    actions: Literal["discrete", "offset", "velocity"] = "discrete"
    """The action space. `discrete` is five moves. `offset` is a waypoint's offset along x and y, and `velocity` is a
    linear and an angular velocity. Each of those is two numbers from -1 to 1."""
    compensate: bool = True
    """Whether the controller and the safety filter work on filtered poses, predicted over the latency. This applies in
    a disturbed world and in an exported script."""
    radio_range: Annotated[float, Interval(ge=0, le=EVERYWHERE)] = EVERYWHERE
    """The distance within which a robot hears its team-mates, in metres. 100 means no limit."""
    message_loss: Share = 0.0
    """The probability that a radio message is lost."""
    message_delay: Annotated[int, Interval(ge=0, le=20)] = 0
    """The number of time steps that a radio message takes to arrive."""

    @property
    def continuous(self) -> bool:
        return self.actions != "discrete"

    @property
    def active_controller(self) -> str:
        return "direct" if self.actions == "velocity" else self.controller

    @property
    def radio_limited(self) -> bool:
        return bool(self.radio_range < EVERYWHERE or self.message_loss or self.message_delay)

    @property
    def compensating(self) -> bool:
        return self.compensate and self.disturbed and self.control == "tick"

    @property
    def assumed_latency(self) -> int:
        """The controller is not told what an episode has drawn, so it takes the middle of the range."""
        return self.latency_ticks // 2 if "latency_ticks" in self.drawn else self.latency_ticks

    @property
    def tracking_gains(self) -> tuple[float, float]:
        """Alpha is a steady-state Kalman filter's gain for a random walk, and beta is Benedict and Bordner's."""
        wander = TICK * (0.01 + 2 * self.action_noise + TOP_SPEED * self.wheel_error)
        alpha = 2 / (1 + math.hypot(1, 2 * self.pose_noise / wander))
        return alpha, min(alpha**2 / (2 - alpha), MAX_BETA)

    @property
    def allowance(self) -> float:
        """How far a robot may be from the pose that the safety filter goes by."""
        if not self.compensating:
            return min(self.latency_ticks * TICK * TOP_SPEED + 2 * self.pose_noise, MAX_ALLOWANCE)
        unforeseen = 3 * self.action_noise + TOP_SPEED * self.wheel_error  # until the filter has tracked it
        seconds, unknown = (self.latency_ticks + TRACKING_TICKS) * TICK, self.latency_ticks - self.assumed_latency
        error = self.pose_noise + unforeseen * seconds + unknown * TICK * TOP_SPEED + 0.001  # never 0, which is off
        return min(error, MAX_PREDICTION_ERROR)

    @property
    def active_barrier(self) -> Barrier | None:
        barrier = BARRIERS[self.barrier]
        return replace(barrier, allowance=self.allowance) if barrier and self.compensating else barrier

    def filtered(self) -> "World":
        """The testbed rejects a collision, so a script filters at every tick whatever its policy was trained with."""
        return replace(self, control="tick", barrier="robust" if self.barrier == "none" else self.barrier)

    def cold_start(self, pose: Pose, solids: Solids | None = None) -> FilterState:
        """The state at the start of a time step. The old multipliers are of little use for new goals."""
        barrier = self.active_barrier
        if barrier is None or solids is None:
            return FilterState(barrier and barrier.cold_start(pose))
        unset = HalfPlane(pose.forward, pose.heading)  # until the first tick
        return FilterState(barrier.cold_start(pose, planes=2), (unset, unset), jnp.int32(0))

    def command(
        self, pose: Pose, goal: Pose, state: FilterState, sweeps: int, solids: Solids | None = None
    ) -> tuple[Command, FilterState]:
        """Apply the nominal controller, then the barrier's QP, then the wheel limit."""
        command = ALL_CONTROLLERS[self.active_controller](pose, goal)
        barrier, (duals, planes, ticks) = self.active_barrier, state
        if barrier and solids is not None and ticks is not None:
            point = pose.ahead(barrier.reach)
            planes = jax.lax.cond(ticks % REFRESH_TICKS == 0, lambda: nearest_two(solids, point), lambda: state.planes)
            ticks += 1
        if barrier and duals:
            command, duals = barrier.filter(pose, command, duals, sweeps, planes)
        return limit_wheels(command), FilterState(duals, planes, ticks)

    def tick(self, pose: Pose, goal: Pose, state: FilterState, solids: Solids | None = None) -> Tick:
        command, state = self.command(pose, goal, state, self.sweeps, solids)
        moved, unguarded = move(pose, command), self.barrier == "none"
        held = jnp.zeros(pose.heading.shape, bool) if unguarded else guard(pose, moved, self.allowance, solids)
        command = Command(*(jnp.where(held, 0, part) for part in command))
        return Tick(command, jax.tree.map(lambda old, new: jnp.where(held, old, new), pose, moved), held, state)

    def compensated_tick(
        self, measured: Pose, goal: Pose, state: FilterState, solids: Solids | None, sent: Sent, estimate: Estimate
    ) -> tuple[Tick, Estimate]:
        """A tick for the poses at which its command will begin to act."""
        estimate = estimate.corrected(self, measured)
        tick = self.tick(estimate.prediction(sent), goal, state, solids)
        command = estimate.cancelling_drift(tick.command)
        return tick._replace(command=command), estimate.advanced(sent, command, tick.pose)

    def goals(
        self, poses: Float[Array, "robots 3"], waypoints: Float[Array, "robots size"]
    ) -> Float[Array, "robots 3"]:
        """Waypoints as poses. A robot whose waypoint is NaN or infinite gets the goal that keeps it still.

        The kernels would otherwise disagree: C++ clips NaN to a limit, and JAX spreads it to every robot.
        """
        finite = jnp.isfinite(waypoints).all(axis=1, keepdims=True)
        return jnp.where(finite, self._with_headings(poses, waypoints), self._at_rest(poses))

    def _with_headings(
        self, poses: Float[Array, "robots 3"], waypoints: Float[Array, "robots size"]
    ) -> Float[Array, "robots 3"]:
        """For the `pose` controller, a waypoint without a heading gets the direction in which it lies."""
        if waypoints.shape[-1] == 3:
            return waypoints
        if self.controller != "pose":
            return jnp.pad(waypoints, [(0, 0), (0, 1)])
        way = Vector(*(waypoints - poses[:, :2]).T)
        return jnp.column_stack([waypoints, jnp.where(way.dot(way) > 0, angle(way), poses[:, 2])])

    def _at_rest(self, poses: Float[Array, "robots 3"]) -> Float[Array, "robots 3"]:
        """The goals for which the controller asks for no motion."""
        if self.active_controller == "projected":
            pose = Pose.unpack(poses)
            return pose._replace(centre=pose.ahead(POINT_REACH)).pack()
        return jnp.zeros_like(poses) if self.active_controller == "direct" else poses
