"""One tick of the control of real robots, from measured poses to commands. Exported code is traced from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from covey.sim.bodies import Robots
from covey.sim.control.compensation import PoseEstimate, queued
from covey.sim.control.tick import ControlLoop, FilterState, Poses
from covey.sim.disturbances import DisturbanceState
from covey.sim.motion import Command, Pose, limit_wheels
from covey.sim.motors import gentlest_command
from covey.sim.safety import Safety, count_violations
from covey.sim.solids import Solids

Commands = Float[Array, "robots parts"]
Latency = Int[ArrayLike, ""]
Found = Bool[ArrayLike, ""]  # whether every pose was measured


class ControlState(NamedTuple):
    """What is carried from tick to tick."""

    filter: FilterState
    safety: Safety
    solids: Solids | None
    disturbance: DisturbanceState | None  # exported code uses only the commands in flight and the estimate
    robot: Robots | None  # None for the world's own model

    @classmethod
    def fresh(
        cls,
        control: ControlLoop,
        poses: Poses,
        solids: Solids | None,
        disturbance: DisturbanceState | None,
        velocity: Commands | None = None,
    ) -> "ControlState":
        state, robot = control.cold_start(Pose.unpack(poses), solids, velocity), control.robot
        return cls(state, Safety.clean((), solids), solids, disturbance, robot if isinstance(robot, Robots) else None)


class _Result(NamedTuple):
    command: Command
    expected: Command  # what the motors will make of it
    guarded: Bool[Array, " robots"]
    filter: FilterState
    estimate: PoseEstimate | None


def control_tick(
    control: ControlLoop, poses: Poses, goals: Poses, loop: ControlState, latency: Latency, found: Found
) -> tuple[Commands, ControlState, Commands]:
    """The whole team is stopped if a pose was lost or a command is not finite, since the filter needs them all."""
    (state, safety, solids, disturbance, robot), pose, goal = loop, Pose.unpack(poses), Pose.unpack(goals)
    estimate = disturbance and disturbance.estimate and disturbance.estimate._replace(latency=jnp.asarray(latency))
    control = control.of(robot)

    if disturbance and estimate:
        tick, advanced = control.compensated_tick(pose, goal, state, disturbance.sent, estimate, solids)
    else:
        tick, advanced = control.tick(pose, goal, state, solids), None
    command = tick.command
    if state.velocity and (after := tick.state.velocity):  # real motors add their own lag
        lead = gentlest_command(control.robot, state.velocity, after).pack() - after.pack()
        command = limit_wheels(control.robot, Command.unpack(command.pack() + lead))

    def halt() -> _Result:
        braking = control.braking_tick(pose, state)
        halted = estimate.halted(disturbance.sent, braking.command) if disturbance and estimate else None
        return _Result(jax.tree.map(jnp.zeros_like, command), braking.command, braking.guarded, braking.state, halted)

    driven = _Result(command, tick.command, tick.guarded, tick.state, advanced)
    result = jax.lax.cond(found & jnp.isfinite(command.pack()).all(), lambda: driven, halt)
    if disturbance and estimate:
        sent = queued(result.expected, disturbance.sent)[:-1]
        disturbance = disturbance._replace(sent=sent, estimate=result.estimate)
    safety = safety.plus(count_violations(control.robot, control.world, pose, result.guarded, solids))
    return (
        result.command.pack(),
        ControlState(result.filter, safety, solids, disturbance, robot),
        result.expected.pack(),
    )
