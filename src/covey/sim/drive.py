"""A decision: a team drives towards its waypoints for a fixed number of ticks."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Float

from covey.sim import native
from covey.sim.robot import Pose, move
from covey.sim.safety import Safety, judge
from covey.sim.solver import Duals
from covey.sim.world import Tick, World

Poses = Float[Array, "*batch robots 3"]


class Drive(NamedTuple):
    poses: Poses
    safety: Safety
    path: Float[Array, "*batch ticks robots 3"] | None  # the poses after each tick, if they were asked for


def drive(
    world: World,
    poses: Float[Array, "robots 3"],
    waypoints: Float[Array, "robots size"],
    ticks: int,
    record: bool = False,
) -> Drive:
    goals = world.goals(poses, waypoints)
    if native.kernel(world) == "native":
        poses, counts, path = native.run_ticks(world, ticks, record, poses, goals)
        return Drive(poses, Safety(*counts), path if record else None)

    # Left to itself, vmap would put environments first in every array of the loop; this hands the loop a whole batch.
    run = custom_vmap(partial(_run_ticks, world, ticks, record))

    @run.def_vmap
    def _(size: int, batched: list[bool], *arrays: Poses) -> tuple[Drive, Drive]:
        out = run(*(a if b else jnp.broadcast_to(a, (size, *a.shape)) for a, b in zip(arrays, batched, strict=True)))
        return out, jax.tree.map(lambda _: True, out)

    return run(poses, goals)


def _run_ticks(world: World, ticks: int, record: bool, poses: Poses, goals: Poses) -> Drive:
    start, goal = Pose.unpack(poses), Pose.unpack(goals)
    nobody = jnp.zeros(start.heading.shape, bool)
    if world.control == "held":
        # One cold solve has to do, so it gets the sweeps of all the ticks.
        command = world.command(start, goal, world.cold(start), world.sweeps * ticks)[0]

        def tick(pose: Pose, goal: Pose, duals: Duals | None) -> Tick:
            return Tick(command, move(pose, command), nobody, duals)
    else:
        tick = world.tick

    def advance(carry: tuple[Pose, Duals | None, Safety], _: None) -> tuple[tuple, Poses | None]:
        pose, duals, safety = carry
        pose, guarded, duals = tick(pose, goal, duals)[1:]
        return (pose, duals, safety.plus(judge(pose, guarded))), pose.pack() if record else None

    clean = Safety.clean(nobody.shape[1:])
    (pose, _, safety), path = jax.lax.scan(advance, (start, world.cold(start), clean), length=ticks)
    path = None if path is None else jnp.moveaxis(path, 0, -3)
    return Drive(pose.pack(), Safety(*(count.T for count in safety)), path)
