"""The native kernel against the JAX path, which defines it."""

import os
import platform
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import random_solids

from covey.sim.control.tick import ControlLoop
from covey.sim.disturbances import DisturbanceState
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.presets import DISTURBANCES
from covey.sim.world import World
from covey.tasks.lattices import FINE

pytestmark = pytest.mark.usefixtures("needs_native")


def cases(robots, envs, seed=0):
    """Spread out, huddled or against a corner; with waypoints near, far or beyond the walls."""
    rng = np.random.default_rng([robots, seed])
    sites = np.array([rng.permutation(np.vstack([FINE, FINE[:5] * (-1.1, -1)]))[:robots] for _ in range(envs)])
    positions = sites * rng.choice([1, 0.6], (envs, 1, 1)) + rng.uniform(-0.02, 0.02, sites.shape)
    positions += rng.choice([0, 1], (envs, 1, 1)) * ((1.6, 1.0) - positions.max(axis=1, keepdims=True) - 0.001)
    poses = np.concatenate([positions, rng.uniform(-np.pi, np.pi, (envs, robots, 1))], axis=-1)
    waypoints = positions + rng.normal(size=sites.shape) * rng.choice([0.15, 1], (envs, 1, 1))
    return np.float32(poses), np.float32(waypoints)


@partial(jax.jit, static_argnums=(0, 1))
def run(world, ticks, poses, waypoints, solids=None):
    def one(key, solids, *case):
        sample = None
        if world.disturbed:
            sample = DisturbanceState.draw(world, key, case[0]).sample(
                jax.random.key_data(key)[0], jax.random.fold_in(key, 9)
            )
            sample = sample._replace(sent=jax.random.uniform(key, sample.sent.shape, minval=-0.1, maxval=0.1))
        return drive(ControlLoop(world), *case, ticks, True, conditions=Conditions(sample, solids))

    return jax.vmap(one)(jax.random.split(jax.random.key(0), len(poses)), solids, poses, waypoints)


def assert_kernels_agree(robots, envs, solids=0, **world):
    poses, waypoints = cases(robots, envs)
    solids = random_solids(np.random.default_rng(robots), envs, solids) if solids else None
    native, defined = (run(World(kernel=kernel, **world), 40, poses, waypoints, solids) for kernel in ("native", "jax"))
    assert_array_equal(native.poses, native.path[:, -1])
    assert np.abs(native.path[..., 2]).max() <= np.pi + 1e-6

    def error(other):
        return 2 * np.abs(np.sin((np.asarray(other.path) - np.asarray(defined.path)) / 2)).max(axis=(1, 2, 3))

    # A crush magnifies rounding. The kernel is held to the JAX path wherever that agrees with itself from poses that
    # differ only by rounding.
    nudges = np.random.default_rng(0).normal(0, 5e-7, (8, *poses.shape)).astype(np.float32)
    nudged = [error(run(World(kernel="jax", **world), 40, poses + nudge, waypoints, solids)) for nudge in nudges]
    steady = np.max(nudged, axis=0) < 1e-4
    assert steady.mean() > 0.4
    assert_allclose(error(native)[steady], 0, atol=5e-4)
    assert_array_equal(*(np.array(jax.tree.leaves(motion.safety))[:, steady] for motion in (native, defined)))
    if native.sent is not None:
        assert_allclose(native.sent[steady], defined.sent[steady], atol=0.02)
    for ours, theirs in zip(*(jax.tree.leaves(motion.estimate) for motion in (native, defined)), strict=True):
        assert_allclose(np.sin((ours - theirs)[steady] / 2), 0, atol=1e-3)  # a heading may differ by a whole turn
    return jax.tree.map(lambda counts: np.asarray(counts)[steady].sum(), defined.safety)


@pytest.mark.parametrize(
    "world",
    [
        {"action_noise": 0.03, "pose_noise": 0.005, "latency_ticks": 4, "wheel_error": 0.1, "drawn": DISTURBANCES},
        {"action_noise": 0.1, "barrier": "standard", "actions": "velocity"},
        {"latency_ticks": 45, "pose_noise": 0.01, "control": "held"},
        {"action_noise": 0.03, "pose_noise": 0.005, "latency_ticks": 4, "compensate": False},
    ],
    ids=["drawn", "velocity", "held", "uncompensated"],
)
@pytest.mark.grid
def test_disturbances(world):
    assert_kernels_agree(4, envs=37, **world)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("robots", "solids", "world"),
    [
        (4, 6, {}),
        (7, 1, {"barrier": "standard"}),
        (3, 32, {"barrier": "none"}),
        (3, 4, {"control": "held"}),
        (5, 6, {"action_noise": 0.03, "pose_noise": 0.005, "latency_ticks": 3}),
    ],
    ids=str,
)
def test_solids(robots, solids, world):
    assert assert_kernels_agree(robots, 37, solids, **world).touching > 0  # some robots start on one


@pytest.mark.parametrize("robots", range(1, 21))
@pytest.mark.grid
def test_every_team_size_on_a_ragged_batch(robots):
    assert_kernels_agree(robots, envs=17 + 2 * robots)


@pytest.mark.parametrize("robots", [1, 2, 4, 7, 20])
@pytest.mark.grid
def test_the_standard_barrier(robots):
    assert_kernels_agree(robots, envs=37, barrier="standard")


@pytest.mark.parametrize(
    "world",
    [
        {"controller": "point"},
        {"controller": "projected", "barrier": "standard"},
        {"controller": "pose"},
        {"controller": "pose", "barrier": "none"},
        {"control": "held"},
        {"control": "held", "barrier": "standard"},
    ],
    ids=str,
)
@pytest.mark.grid
def test_every_other_setting(world):
    assert_kernels_agree(4, envs=35, **world)


@pytest.mark.slow
def test_the_cases_reach_the_guard_and_the_rule():
    assert assert_kernels_agree(4, envs=301, sweeps=1).guarded > 0
    assert assert_kernels_agree(9, envs=99, barrier="standard").guarded > 0
    safety = assert_kernels_agree(50, envs=19, barrier="none")
    assert safety.too_close > 0 < safety.outside


@pytest.mark.parametrize("robots", [4, 9])
def test_an_environment_does_not_depend_on_its_neighbours(robots):
    poses, waypoints = cases(robots, 50)
    world, order = World(kernel="native"), np.random.default_rng(0).permutation(50)
    together = run(world, 40, poses, waypoints).path
    assert_array_equal(run(world, 40, poses[order], waypoints[order]).path, together[order])
    assert_array_equal(run(world, 40, poses[7:8], waypoints[7:8]).path, together[7:8])


DIGEST = """
import hashlib, jax, numpy as np, covey
rng = np.random.default_rng(0)
poses, waypoints = rng.uniform(-0.9, 0.9, (1003, 4, 3)), rng.uniform(-2, 2, (1003, 3, 4, 2))
path = jax.vmap(lambda *case: covey.sim.follow(*case, kernel="native"))(poses, waypoints)
print(hashlib.sha256(np.asarray(path)).hexdigest())
"""


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_threads():
    def digest(threads):  # PJRT_NPROC sizes XLA's pool
        return subprocess.check_output([sys.executable, "-c", DIGEST], env=os.environ | {"PJRT_NPROC": str(threads)})

    assert digest(1) == digest(2) == digest(7)


@pytest.mark.skipif(platform.machine() != "x86_64" or "COVEY_TEST_NARROW" in os.environ, reason="x86 only")
@pytest.mark.parametrize("narrower", ["-mno-avx512f", "-mno-avx"])
@pytest.mark.slow
def test_narrower_vectors(narrower):
    environment = {"CXX": f"{os.environ.get('CXX', 'c++')} {narrower}", "COVEY_TEST_NARROW": "1"}
    layers = Path(__file__).parents[1] / "fusion" / "test_fusion.py"
    chosen = "neighbours or reach_the_guard or (of_any_size and not slow)"
    command = [sys.executable, "-m", "pytest", "-n0", "-m", "", __file__, layers, "-k", chosen]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0 and "11 passed" in done.stdout, done.stdout
