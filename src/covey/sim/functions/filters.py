"""The barriers as public functions of arrays. Each call solves its program from a cold start, and drops no pair."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array

from covey.errors import CoveyError, require_known, require_whole
from covey.sim.arena import ROBOTARIUM_ARENA
from covey.sim.control import solver
from covey.sim.control.barriers import Barrier, Robust, Standard
from covey.sim.control.parameters import Parameters
from covey.sim.derivatives import differentiated_as
from covey.sim.functions.arguments import number, rows
from covey.sim.functions.control import GivenPairs, GivenPoses, Pairs
from covey.sim.motion import Command, Number, Pose, Vector, point_velocity, steer
from covey.sim.robots import ROBOTARIUM_ROBOT
from covey.sim.world import MAX_SWEEPS

SWEEPS = 200
KINDS = {"robust": Robust, "standard": Standard}


def barrier(
    poses: GivenPoses,
    commands: GivenPairs,
    kind: Literal["robust", "standard"] = "robust",
    *,
    gain: Number = Parameters.barrier_gain,
    radius: Number | None = None,
    projection: Number | None = None,
    sweeps: int = SWEEPS,
) -> Pairs:
    """Return the commands `[N, 2]` nearest to the given ones that a control barrier function allows.

    The barrier keeps the robots apart, off the walls and within a speed limit.

    Args:
        poses: The robots' poses, `[N, 3]`.
        commands: The commands that they would like to follow, `[N, 2]`.
        kind: `"robust"` or `"standard"`, as in the setting `world.barrier`.
        gain: The barrier's gain. A higher gain lets robots approach each other faster.
        radius: The distance that the look-ahead points keep from each other. The default is 0.2 m for `"robust"` and
            0.18 m for `"standard"`.
        projection: How far the look-ahead points lie ahead of the centres. The default is 0.05 m for `"robust"` and
            0.03 m for `"standard"`.
        sweeps: The number of solver iterations.
    """
    require_known("barrier", kind, KINDS)
    require_whole("sweeps", sweeps, 1, MAX_SWEEPS)
    poses, made = rows("poses", poses, 3), KINDS[kind]
    commands = rows("commands", commands, 2, robots=len(poses))
    default_reach, default_radius = made.distances(Parameters())
    fields = {
        "gain": number("gain", gain),
        "radius": number("radius", default_radius if radius is None else radius),
        "reach": number("projection", default_reach if projection is None else projection),
    }
    return _barrier(made, int(sweeps), poses, commands, fields)


def si_barrier(
    positions: GivenPairs,
    velocities: GivenPairs,
    *,
    gain: Number = Parameters.barrier_gain,
    radius: Number = Parameters.standard_radius,
    speed_limit: Number = ROBOTARIUM_ROBOT.max_speed,
    walls: bool = True,
    sweeps: int = SWEEPS,
) -> Pairs:
    """Return the planar velocities `[N, 2]` nearest to the given ones that the `standard` barrier allows.

    Args:
        positions: The positions of single integrators, `[N, 2]`.
        velocities: The velocities that they would like to follow, `[N, 2]`.
        gain: The barrier's gain.
        radius: The distance that the points keep from each other, in metres.
        speed_limit: The highest speed, in m/s.
        walls: Whether the points must also stay inside the arena.
        sweeps: The number of solver iterations.
    """
    require_whole("sweeps", sweeps, 1, MAX_SWEEPS)
    if not isinstance(walls, bool):
        raise CoveyError(f"walls must be True or False, not {walls!r}.")
    positions = rows("positions", positions, 2)
    velocities = rows("velocities", velocities, 2, robots=len(positions))
    fields = {"gain": gain, "radius": radius, "speed_limit": speed_limit}
    return _si_barrier(walls, int(sweeps), positions, velocities, {name: number(name, x) for name, x in fields.items()})


@partial(jax.jit, static_argnums=(0, 1))
def _barrier(made: type[Barrier], sweeps: int, poses: Array, commands: Pairs, fields: dict[str, Number]) -> Pairs:
    pose, reach = Pose.unpack(poses), fields["reach"]
    nominal = point_velocity(pose, Command(*commands.T), reach)
    return steer(pose, _solve(made.of, sweeps, pose, nominal, fields), reach).pack()


@partial(jax.jit, static_argnums=(0, 1))
def _si_barrier(walls: bool, sweeps: int, positions: Pairs, velocities: Pairs, fields: dict[str, Number]) -> Pairs:
    pose = Pose.at(Vector(*positions.T), jnp.zeros(len(positions)))
    made = partial(Standard.of, reach=0.0, walls=walls)
    return jnp.column_stack(_solve(made, sweeps, pose, Vector(*velocities.T), fields))


def _solve(made: Callable[..., Barrier], sweeps: int, pose: Pose, nominal: Vector, fields: dict[str, Number]) -> Vector:
    """Solve the QP. Checkpoints make a gradient store only each call's arguments, and one call's sweeps at a time."""

    def run(wrap: Callable, pose: Pose, nominal: Vector, fields: dict[str, Number]) -> Vector:
        barrier = made(ROBOTARIUM_ROBOT, ROBOTARIUM_ARENA, cutoff=math.inf, **fields)
        pairs, intervals = barrier.pairs(pose), barrier.intervals(pose)
        return solver.solve(nominal, pairs, intervals, barrier.cold_start(pose), sweeps, wrap)[0]

    # Export has no rule for a checkpoint, so only a derivative sees them.
    checkpointed = jax.checkpoint(partial(run, partial(jax.checkpoint, prevent_cse=False)))
    return differentiated_as(checkpointed, partial(run, lambda sweep: sweep))(pose, nominal, fields)
