"""Against values recorded from the official simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE

from covey.sim import controllers, follow
from covey.sim.barriers import BARRIERS
from covey.sim.robot import Command, Pose, Vector, limit_wheels, move, point_velocity
from covey.sim.safety import judge


def pose_of(rows):
    return Pose.unpack(jnp.array(rows))


@pytest.mark.parametrize("case", REFERENCE["motion"])
def test_motion(case):
    command = limit_wheels(Command(*jnp.array(case["commands"]).T))
    final = jax.lax.fori_loop(0, case["ticks"], lambda _, pose: move(pose, command), pose_of(case["poses"]))
    assert_allclose(final.pack(), case["final"], atol=2e-5)


@pytest.mark.parametrize("case", REFERENCE["violations"])
def test_violations(case):
    counts = judge(pose_of(case["poses"]), jnp.zeros(3, bool))
    assert (counts.too_close, counts.outside > 0) == (case["pairs_too_close"], case["outside"])


@pytest.mark.parametrize("case", REFERENCE["controllers"], ids=lambda case: case["name"])
def test_controllers(case):
    goals = np.array(case["goals"])
    pose, goal = pose_of(case["poses"]), pose_of(np.pad(goals, [(0, 0), (0, 3 - goals.shape[1])]))
    output = controllers.CONTROLLERS[case["name"]](pose, goal)
    if case["name"] == "point":  # recorded as a planar velocity
        assert_allclose(np.transpose(controllers.planar_velocity(pose.centre, goal.centre)), case["output"], atol=1e-6)
        output = Vector(*point_velocity(pose, output, 0.03))
    assert_allclose(np.transpose(output), case["output"], atol=1e-5)


@pytest.mark.parametrize("case", REFERENCE["barriers"], ids=lambda case: f"{case['name']}-{len(case['poses'])}")
def test_barriers(case):
    barrier, pose = BARRIERS[case["name"]], pose_of(case["poses"])
    solve = jax.jit(lambda pose, wanted: barrier.filter(pose, wanted, barrier.cold(pose), 500)[0])
    assert_allclose(solve(pose, Command(*jnp.array(case["commands"]).T)).pack(), case["safe"], atol=2e-5)


@pytest.mark.parametrize(
    ("solver", "tolerance"), [({}, 0.5e-3), ({"sweeps": 200}, 0.1e-3)], ids=["default", "converged"]
)
@pytest.mark.parametrize("case", REFERENCE["drives"], ids=lambda case: f"{case['barrier']}-{len(case['poses'])}")
def test_drives(case, solver, tolerance):
    path = follow(case["poses"], case["waypoints"], case["barrier"], case["ticks"], **solver)
    assert path.shape == (len(case["waypoints"]), case["ticks"], len(case["poses"]), 3)
    error = np.asarray(path)[:, -1] - case["after_each"]
    assert np.linalg.norm(error[..., :2], axis=-1).max() < tolerance
    assert np.abs(np.sin(error[..., 2] / 2)).max() < 1e-3
