"""The CPU kernel: a time step in C++, with one environment in each vector lane. The JAX path is its definition."""

import math
from dataclasses import asdict
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.errors import CoveyError
from covey.native import targets
from covey.sim.control.barriers import BARRIERS, SAME_PLACE
from covey.sim.control.compensation import PoseEstimate
from covey.sim.control.controllers import ALL_CONTROLLERS
from covey.sim.control.solver import MIN_OFFSET
from covey.sim.control.tick import ControlLoop
from covey.sim.dynamics import Conditions, Motion
from covey.sim.robots import TICK
from covey.sim.safety import Safety
from covey.sim.solids import REFRESH_TICKS
from covey.sim.world import World

SOURCES = Path(__file__).parent
UNROLLED_TEAMS = (3, 4)  # the benchmark's team sizes. Other sizes share code that loops over the robots


def library(loop: ControlLoop, robots: int, conditions: Conditions | None = None) -> targets.Library:
    """Return the kernel compiled for this robot, arena and set of features, so a run pays only for what it uses.

    Without `conditions`, it is the library for the world's disturbances alone.
    """
    world, (noise, solids, active) = loop.world, conditions or Conditions()
    constants = (f"k{name.title().replace('_', '')}={float(value)!r}f" for name, value in _constants(loop).items())
    macros = {
        "BARRIER": list(BARRIERS).index(world.barrier),
        "ROBOTS": robots if robots in UNROLLED_TEAMS else 0,
        "DISTURBED": int(noise is not None if conditions else world.disturbed),
        "COMPENSATED": int(bool(noise and noise.estimate) if conditions else world.compensating),
        "SOLIDS": int(solids is not None),
        "MASKED": int(active is not None),
        "REFRESH_TICKS": REFRESH_TICKS,
        "CONSTANTS": ",".join(constants),
    }
    return targets.Library(SOURCES, ("drive",), tuple(macros.items()))


def _constants(loop: ControlLoop) -> dict[str, float]:
    """The constants that the kernel is compiled with. In the headers, `max_speed` is `kMaxSpeed`, and so on."""
    robot, parameters, (right, top) = loop.robot, loop.parameters, loop.arena.half
    measurements = ("max_speed", "wheel_base", "wheel_radius", "collision_reach", "collision_distance")
    return {
        **asdict(parameters),
        **{name: getattr(robot, name) for name in measurements},
        "body_radius": robot.radius,
        "wheel_cosine": 1 / math.hypot(1, robot.wheel_base / 2 / parameters.robust_reach),
        "arena_x": right,
        "arena_y": top,
        "box_x": right - parameters.waypoint_margin,
        "tick": TICK,
        "min_offset": MIN_OFFSET,
        "same_place": SAME_PLACE,
    }


def usable(world: World, library: targets.Library) -> bool:
    """Whether this world runs on the library, which is then built and registered."""
    if world.kernel == "jax":
        return False
    reason = library.why_unavailable()
    if reason and world.kernel == "native":
        raise CoveyError(f"The native kernel is not available: {reason}. The kernel 'jax' runs anywhere.")
    return not reason


def run_ticks(
    library: targets.Library,
    loop: ControlLoop,
    ticks: int,
    record: bool,
    poses: Float[Array, "robots 3"],
    goals: Float[Array, "robots 3"],
    conditions: Conditions,
) -> Motion:
    """Run a time step in the kernel. Under vmap, the whole batch goes in one call."""
    world, (sample, solids, _) = loop.world, conditions
    estimate = sample and sample.estimate
    carried = [*([sample.sent] if sample else []), *(estimate[:3] if estimate else ())]
    results = (
        jax.ShapeDtypeStruct(poses.shape, np.float32),
        jax.ShapeDtypeStruct((4,), np.int32),
        jax.ShapeDtypeStruct((ticks * record, *poses.shape), np.float32),
        *(jax.ShapeDtypeStruct(array.shape, np.float32) for array in carried),
    )
    alpha, beta = loop.tracking_gains
    final, counts, path, *carried = jax.ffi.ffi_call(library.target("drive"), results, vmap_method="broadcast_all")(
        *jax.tree.leaves((poses, goals, conditions)),
        alpha=np.float32(alpha),
        beta=np.float32(beta),
        controller=np.int32(list(ALL_CONTROLLERS).index(world.active_controller)),
        held=world.control == "held",
        noisy=world.pose_noise > 0,
        ticks=np.int32(ticks),
        sweeps=np.int32(world.sweeps),
        allowance=np.float32(loop.allowance),
        devices=np.int32(max(jax.sharding.get_abstract_mesh().size, 1)),  # in a shard_map, they share XLA's threads
    )
    safety = Safety(counts[0], counts[1], counts[2], jnp.int32(0), None if solids is None else counts[3])
    sent, estimate = carried[0] if sample else None, estimate and PoseEstimate(*carried[1:], latency=estimate.latency)
    return Motion(final, safety, path if record else None, sent, estimate=estimate)
