"""The CPU kernel: a time step in C++, with one environment in each vector lane. The JAX path is its definition."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.errors import CoveyError
from covey.native import targets
from covey.sim.control.barriers import BARRIERS
from covey.sim.control.compensation import Estimate
from covey.sim.control.controllers import ALL_CONTROLLERS
from covey.sim.disturbances import DisturbanceSample
from covey.sim.dynamics import Motion, Safety
from covey.sim.solids import Solids
from covey.sim.world import World

SOURCES = Path(__file__).parent
UNROLLED_TEAMS = (3, 4)  # the benchmark's. Other sizes share code that loops over the robots


def library(
    world: World, robots: int, disturbed: bool, compensated: bool = False, solids: bool = False
) -> targets.Library:
    """Each combination of features has its own, so a run builds, and pays for, only what it uses."""
    barrier, fixed = list(BARRIERS).index(world.barrier), robots if robots in UNROLLED_TEAMS else 0
    macros = {"BARRIER": barrier, "ROBOTS": fixed, "DISTURBED": disturbed, "COMPENSATED": compensated, "SOLIDS": solids}
    return targets.Library(SOURCES, ("drive",), tuple((name, int(value)) for name, value in macros.items()))


def obstacle(world: World, robots: int) -> str | None:
    return library(world, robots, world.disturbed, world.compensating).obstacle()


def kernel(world: World, robots: int) -> str:
    """Which kernel this world runs on: "native" or "jax"."""
    return "native" if usable(world, library(world, robots, world.disturbed, world.compensating)) else "jax"


def usable(world: World, variant: targets.Library) -> bool:
    """Whether this world runs on the library, which is then built and registered."""
    if world.kernel == "jax":
        return False
    reason = variant.obstacle()
    if reason and world.kernel == "native":
        raise CoveyError(f"The native kernel is not available: {reason}. The kernel 'jax' runs anywhere.")
    return not reason


def run_ticks(
    variant: targets.Library,
    world: World,
    ticks: int,
    record: bool,
    poses: Float[Array, "robots 3"],
    goals: Float[Array, "robots 3"],
    sample: DisturbanceSample | None,
    solids: Solids | None,
) -> Motion:
    """Under vmap, a batch goes in one call."""
    estimate = sample and sample.estimate
    carried = [*([sample.sent] if sample else []), *(estimate[:3] if estimate else ())]
    results = (
        jax.ShapeDtypeStruct(poses.shape, np.float32),
        jax.ShapeDtypeStruct((4,), np.int32),
        jax.ShapeDtypeStruct((ticks * record, *poses.shape), np.float32),
        *(jax.ShapeDtypeStruct(array.shape, np.float32) for array in carried),
    )
    alpha, beta = world.tracking_gains
    final, counts, path, *carried = jax.ffi.ffi_call(variant.target("drive"), results, vmap_method="broadcast_all")(
        *jax.tree.leaves((poses, goals, sample, solids)),
        alpha=np.float32(alpha),
        beta=np.float32(beta),
        controller=np.int32(list(ALL_CONTROLLERS).index(world.active_controller)),
        held=world.control == "held",
        noisy=world.pose_noise > 0,
        ticks=np.int32(ticks),
        sweeps=np.int32(world.sweeps),
        allowance=np.float32(world.allowance),
        devices=np.int32(max(jax.sharding.get_abstract_mesh().size, 1)),  # in a shard_map, they share XLA's threads
    )
    safety = Safety(counts[0], counts[1], counts[2], jnp.int32(0), None if solids is None else counts[3])
    sent, estimate = carried[0] if sample else None, estimate and Estimate(*carried[1:], latency=estimate.latency)
    return Motion(final, safety, path if record else None, sent, estimate=estimate)
