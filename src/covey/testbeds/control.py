"""One tick of the control of real robots, from measured poses to commands. Exported code is traced from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from covey.sim.control.compensation import PoseEstimate, queued
from covey.sim.control.tick import ControlLoop, FilterState, Poses
from covey.sim.disturbances import DisturbanceState
from covey.sim.motion import Command, Pose
from covey.sim.safety import Safety, count_violations
from covey.sim.solids import Solids

Commands = Float[Array, "robots 2"]
Latency = Int[ArrayLike, ""]
Found = Bool[ArrayLike, ""]  # whether every pose was measured


class ControlState(NamedTuple):
    """What is carried from tick to tick."""

    filter: FilterState
    safety: Safety
    solids: Solids | None
    disturbance: DisturbanceState | None  # exported code uses only the commands in flight and the estimate

    @classmethod
    def fresh(
        cls, control: ControlLoop, poses: Poses, solids: Solids | None, disturbance: DisturbanceState | None
    ) -> "ControlState":
        return cls(control.cold_start(Pose.unpack(poses), solids), Safety.clean((), solids), solids, disturbance)


class _Result(NamedTuple):
    command: Command
    guarded: Bool[Array, " robots"]
    filter: FilterState
    estimate: PoseEstimate | None


def control_tick(
    control: ControlLoop, poses: Poses, goals: Poses, loop: ControlState, latency: Latency, found: Found
) -> tuple[Commands, ControlState]:
    """The whole team stands still if a pose was lost or a command is not finite, since the filter needs them all."""
    (state, safety, solids, disturbance), pose, goal = loop, Pose.unpack(poses), Pose.unpack(goals)
    estimate = disturbance and disturbance.estimate and disturbance.estimate._replace(latency=jnp.asarray(latency))

    if disturbance and estimate:
        tick, advanced = control.compensated_tick(pose, goal, state, disturbance.sent, estimate, solids)
    else:
        tick, advanced = control.tick(pose, goal, state, solids), None

    def halt() -> _Result:
        stop = Command(*jnp.zeros((2, len(poses))))
        halted = estimate.halted(disturbance.sent, stop) if disturbance and estimate else None
        return _Result(stop, jnp.zeros(len(poses), bool), state, halted)

    driven = _Result(tick.command, tick.guarded, tick.state, advanced)
    result = jax.lax.cond(found & jnp.isfinite(tick.command.pack()).all(), lambda: driven, halt)
    if disturbance and estimate:
        sent = queued(result.command, disturbance.sent)[:-1]
        disturbance = disturbance._replace(sent=sent, estimate=result.estimate)
    safety = safety.plus(count_violations(control.robot, control.arena, pose, result.guarded, solids))
    return result.command.pack(), ControlState(result.filter, safety, solids, disturbance)
