"""One tick of a script's control, which the episode and the parking share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from covey.sim.control.compensation import PoseEstimate, queued
from covey.sim.control.tick import ControlLoop, FilterState
from covey.sim.disturbances import DisturbanceState
from covey.sim.motion import Command, Pose
from covey.sim.safety import Safety, count_violations
from covey.sim.solids import Solids

Poses = Float[Array, "robots 3"]
Commands = Float[Array, "robots 2"]
Latency = Int[ArrayLike, ""]
Found = Bool[ArrayLike, ""]  # whether every pose was measured


class Loop(NamedTuple):
    """What is carried from tick to tick."""

    filter: FilterState
    safety: Safety
    solids: Solids | None
    disturbance: DisturbanceState | None  # of which a script has only the commands in flight and the estimate

    @classmethod
    def fresh(
        cls, control: ControlLoop, poses: Poses, solids: Solids | None, disturbance: DisturbanceState | None
    ) -> "Loop":
        return cls(control.cold_start(Pose.unpack(poses), solids), Safety.clean((), solids), solids, disturbance)


class Outcome(NamedTuple):
    command: Command
    guarded: Bool[Array, " robots"]
    filter: FilterState
    estimate: PoseEstimate | None


def control_tick(
    control: ControlLoop, poses: Poses, goals: Poses, loop: Loop, latency: Latency, found: Found
) -> tuple[Commands, Loop]:
    """The filter's guarantee needs every pose and every command, so without them the whole team stands still."""
    (state, safety, solids, disturbance), pose, goal = loop, Pose.unpack(poses), Pose.unpack(goals)
    estimate = disturbance and disturbance.estimate and disturbance.estimate._replace(latency=jnp.asarray(latency))

    def drive() -> Outcome:
        if disturbance and estimate:
            tick, advanced = control.compensated_tick(pose, goal, state, disturbance.sent, estimate, solids)
        else:
            tick, advanced = control.tick(pose, goal, state, solids), None
        return Outcome(tick.command, tick.guarded, tick.state, advanced)

    def halt() -> Outcome:
        stop = Command(*jnp.zeros((2, len(poses))))
        halted = estimate.halted(disturbance.sent, stop) if disturbance and estimate else None
        return Outcome(stop, jnp.zeros(len(poses), bool), state, halted)

    tried = jax.lax.cond(found, drive, halt)
    outcome = jax.lax.cond(jnp.isfinite(tried.command.pack()).all(), lambda: tried, halt)
    if disturbance and estimate:
        sent = queued(outcome.command, disturbance.sent)[:-1]
        disturbance = disturbance._replace(sent=sent, estimate=outcome.estimate)
    safety = safety.plus(count_violations(control.robot, control.arena, pose, outcome.guarded, solids))
    return outcome.command.pack(), Loop(outcome.filter, safety, solids, disturbance)
