"""A decision: a team drives towards its waypoints for a fixed number of ticks."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Float, Int

from covey.sim.robotarium import kernel as native
from covey.sim.robotarium.disturbance import Sent, Upset
from covey.sim.robotarium.robot import Pose, move
from covey.sim.robotarium.safety import Safety, judge
from covey.sim.robotarium.solver import Duals
from covey.sim.world import Tick, World

Poses = Float[Array, "*batch robots 3"]


class Drive(NamedTuple):
    poses: Poses
    safety: Safety
    path: Float[Array, "*batch ticks robots 3"] | None  # the poses after each tick, if they were asked for
    sent: Sent | None = None  # if it was upset


def drive(
    world: World,
    poses: Float[Array, "robots 3"],
    waypoints: Float[Array, "robots size"],
    ticks: int,
    record: bool = False,
    upset: Upset | None = None,
) -> Drive:
    goals = world.goals(poses, waypoints)
    if native.kernel(world) == "native":
        poses, counts, path, sent = native.run_ticks(world, ticks, record, poses, goals, upset)
        return Drive(poses, Safety(*counts, invalid_actions=jnp.int32(0)), path if record else None, sent)

    # Left to itself, vmap would put environments first in every array of the loop; this hands the loop a whole batch.
    run = custom_vmap(partial(_run_ticks, world, ticks, record))

    @run.def_vmap
    def _(size: int, batched: list[Any], *trees: Any) -> tuple[Drive, Drive]:
        out = run(*jax.tree.map(lambda a, b: a if b else jnp.broadcast_to(a, (size, *a.shape)), list(trees), batched))
        return out, jax.tree.map(lambda _: True, out)

    return run(poses, goals, upset)


def _run_ticks(world: World, ticks: int, record: bool, poses: Poses, goals: Poses, upset: Upset | None) -> Drive:
    start, goal = Pose.unpack(poses), Pose.unpack(goals)
    nobody = jnp.zeros(start.heading.shape, bool)

    def seen(pose: Pose, number: Int[Array, ""] | int) -> Pose:
        if upset is None or not world.pose_noise:
            return pose
        misreadings = upset.misreadings.reshape(*poses.shape[:-2], ticks, *poses.shape[-2:])
        return Pose.unpack(pose.pack() + misreadings[..., number, :, :])

    if world.control == "held":
        # One cold solve has to do, so it gets the sweeps of all the ticks.
        command = world.command(seen(start, 0), goal, world.cold(start), world.sweeps * ticks)[0]

        def tick(pose: Pose, goal: Pose, duals: Duals | None) -> Tick:
            return Tick(command, move(pose, command), nobody, duals)
    else:
        tick = world.tick

    def advance(carry: tuple, number: Int[Array, ""] | None) -> tuple[tuple, Poses | None]:
        pose, duals, safety, sent = carry
        command, moved, guarded, duals = tick(pose if number is None else seen(pose, number), goal, duals)
        if upset is not None:
            sent, command = upset.send(command, sent)
            moved = move(pose, command)
        return (moved, duals, safety.plus(judge(moved, guarded)), sent), moved.pack() if record else None

    first = (start, world.cold(start), Safety.clean(nobody.shape[1:]), upset and upset.sent)
    (pose, _, safety, sent), path = jax.lax.scan(advance, first, upset and jnp.arange(ticks), length=ticks)
    path = None if path is None else jnp.moveaxis(path, 0, -3)
    return Drive(pose.pack(), Safety(*(count.T for count in safety)), path, sent)
