"""The simulator experiments of JaxRobotarium (arXiv 2505.06771), beside the official simulator on one core.

Robots chase random waypoints for 10,000 ticks, with new ones every 250. Covey's times leave out compilation.
"""

import time
from functools import partial

import jax
import numpy as np
from common import kernels, official, official_testbed, report, save, simulator_folder, use_cores

from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.world import World
from covey.tasks.lattices import lattice

LEGS, TICKS = 40, 250
OFFICIAL_CONTROLLERS = {"projected": "create_uni_position_controller", "pose": "create_pose_controller_clf"}
PATIENCE_S = 15  # in the team-size experiment, the official simulator stops after this and its time is scaled up


def chase(robots, seed=0):
    """Start poses, and waypoints with headings, on distinct sites 0.3 apart."""
    rng, sites = np.random.default_rng(seed), lattice((-1.35, -0.75), 0.3, columns=10, rows=6)
    poses = [np.column_stack([rng.permutation(sites)[:robots], rng.uniform(-3, 3, robots)]) for _ in range(LEGS + 1)]
    poses = np.float32(poses + rng.uniform(-0.02, 0.02, (LEGS + 1, robots, 3)))
    return poses[0], poses[1:]


def run_official(poses, waypoints, controller, barrier, patience=np.inf):
    """The path for as long as it ran, and the seconds that the whole chase takes at that pace."""
    testbed, path = official_testbed(poses), []
    control = getattr(official("utilities.controllers"), OFFICIAL_CONTROLLERS[controller])()
    certify = official("utilities.barrier_certificates").create_uni_barrier_certificate_with_boundary()
    goals = waypoints.astype(float).transpose(0, 2, 1)[:, : 3 if controller == "pose" else 2]
    began, x = time.perf_counter(), testbed.get_poses()
    while len(path) < LEGS * TICKS and time.perf_counter() - began < patience:
        commands = control(x, goals[len(path) // TICKS])
        testbed.set_velocities(np.arange(len(poses)), commands if barrier == "none" else certify(commands, x))
        testbed.step()
        path.append((x := testbed.get_poses()).T)
    return np.array(path), (time.perf_counter() - began) * LEGS * TICKS / len(path)


def run_covey(world, record, poses, waypoints):
    """The safety counts are kept, since the official simulator checks its rule at every tick too."""

    def leg(poses, goals):
        motion = drive(ControlLoop(world), poses, goals, TICKS, record)
        return motion.poses, (motion.path, motion.safety)

    return jax.lax.scan(leg, poses, waypoints)[1]


def timed(function, *arguments):
    compiled, times = jax.jit(function).lower(*arguments).compile(), []
    while sum(times) < 0.5:
        began = time.perf_counter()
        result = jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - began)
    return result, float(np.median(times))


def side_by_side(experiment, robots, controller, barrier, patience=np.inf):
    poses, waypoints = chase(robots)
    expected, official_s = run_official(poses, waypoints, controller, barrier, patience)
    row = {"official_s": official_s, "official_ticks": len(expected)}
    for kernel in kernels():
        run = partial(run_covey, World(barrier=barrier, controller=controller, kernel=kernel), True)
        (path, _), row[f"{kernel}_s"] = timed(run, poses, waypoints)
        if experiment.startswith("error"):
            error = 1000 * np.linalg.norm((np.reshape(path, (-1, robots, 3)) - expected)[..., :2], axis=-1)
            row |= {f"{kernel}_mean_mm": error.mean(), f"{kernel}_max_mm": error.max()}
    return report(experiment=experiment, robots=robots, controller=controller, barrier=barrier, **row)


def batch(envs, barrier):
    poses, waypoints = map(np.array, zip(*(chase(4, seed) for seed in range(envs)), strict=True))
    times = {}
    for kernel in kernels():
        run = partial(run_covey, World(barrier=barrier, controller="projected", kernel=kernel), False)
        _, times[f"{kernel}_s"] = timed(jax.vmap(run), poses, waypoints)
    return report(experiment="batch", envs=envs, barrier=barrier, **times)


if __name__ == "__main__":
    simulator_folder()
    use_cores(1)
    barriers = ("none", "standard")
    rows = [
        side_by_side("error", 4, controller, barrier) for barrier in barriers for controller in OFFICIAL_CONTROLLERS
    ]
    rows += [side_by_side("team", n, "projected", barrier, PATIENCE_S) for barrier in barriers for n in (5, 10, 25, 50)]
    rows += [batch(4**power, barrier) for barrier in barriers for power in range(7)]
    # The official barrier stops at a tolerance of 1e-2, which is most of the error above.
    official("utilities.barrier_certificates").options.update(abstol=1e-10, reltol=1e-10, feastol=1e-10, maxiters=100)
    rows += [
        side_by_side("error, official solver exact", 4, controller, "standard") for controller in OFFICIAL_CONTROLLERS
    ]
    save("jaxrobotarium-speed", rows)
