"""Against values recorded from the official simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE

from covey.sim import follow
from covey.sim.arena import ROBOTARIUM_ARENA as ARENA
from covey.sim.control import controllers
from covey.sim.control.barriers import BARRIERS
from covey.sim.control.parameters import Parameters
from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.motion import Command, Pose, Vector, limit_wheels, move, point_velocity
from covey.sim.robots import ROBOTARIUM_ROBOT as ROBOT
from covey.sim.safety import count_violations
from covey.sim.world import World

jitted_drive = jax.jit(drive, static_argnums=(0, 3))


def pose_of(rows):
    return Pose.unpack(jnp.array(rows))


@pytest.mark.parametrize("case", REFERENCE["motion"])
def test_motion(case):
    command = limit_wheels(ROBOT, Command(*jnp.array(case["commands"]).T))
    final = jax.lax.fori_loop(0, case["ticks"], lambda _, pose: move(pose, command), pose_of(case["poses"]))
    assert_allclose(final.pack(), case["final"], atol=2e-5)


@pytest.mark.parametrize("case", REFERENCE["violations"])
def test_violations(case):
    counts = count_violations(ROBOT, World(), pose_of(case["poses"]), jnp.zeros(3, bool))
    assert (counts.too_close, counts.outside > 0) == (case["pairs_too_close"], case["outside"])


@pytest.mark.parametrize("case", REFERENCE["controllers"], ids=lambda case: case["name"])
def test_controllers(case):
    goals = np.array(case["goals"])
    pose, goal = pose_of(case["poses"]), pose_of(np.pad(goals, [(0, 0), (0, 3 - goals.shape[1])]))
    output = controllers.CONTROLLERS[case["name"]](Parameters(), pose, goal)
    if case["name"] == "point":  # recorded as a planar velocity
        assert_allclose(
            np.transpose(controllers.planar_velocity(pose.centre, goal.centre, 0.8, 0.15)), case["output"], atol=1e-6
        )
        output = Vector(*point_velocity(pose, output, 0.03))
    assert_allclose(np.transpose(output[:2]), case["output"], atol=1e-5)


@pytest.mark.parametrize("case", REFERENCE["barriers"], ids=lambda case: f"{case['name']}-{len(case['poses'])}")
def test_barriers(case):
    barrier, pose = BARRIERS[case["name"]].of(ROBOT, ARENA), pose_of(case["poses"])
    solve = jax.jit(lambda pose, wanted: barrier.filter(pose, wanted, barrier.cold_start(pose), 500)[0])
    assert_allclose(solve(pose, Command(*jnp.array(case["commands"]).T)).pack(), case["safe"], atol=2e-5)


@pytest.mark.parametrize(
    ("solver", "tolerance"), [({}, 0.5e-3), ({"sweeps": 200}, 0.1e-3)], ids=["default", "converged"]
)
@pytest.mark.parametrize("case", REFERENCE["drives"], ids=lambda case: f"{case['barrier']}-{len(case['poses'])}")
@pytest.mark.grid
def test_drives(kernel, case, solver, tolerance):
    path = follow(case["poses"], case["waypoints"], case["barrier"], case["ticks"], kernel=kernel, **solver)
    assert path.shape == (len(case["waypoints"]), case["ticks"], len(case["poses"]), 3)
    error = np.asarray(path)[:, -1] - case["after_each"]
    assert np.linalg.norm(error[..., :2], axis=-1).max() < tolerance
    assert np.abs(np.sin(error[..., 2] / 2)).max() < 1e-3


@pytest.mark.parametrize("case", REFERENCE["violations"])
def test_a_tick_counts_the_violations(kernel, case):
    poses = jnp.array(case["poses"])
    counts = jitted_drive(ControlLoop(World(barrier="none", kernel=kernel)), poses, poses[:, :2], 1).safety
    assert (counts.too_close, counts.outside > 0) == (case["pairs_too_close"], case["outside"])


def approach_goals(poses, commands):
    """The waypoints for which `approach` asks for these commands."""
    error = (np.array(commands) @ (1 / 0.8, 1j / 3)) * np.exp(1j * np.array(poses)[:, 2])
    return np.array(poses)[:, :2] + np.column_stack([error.real, error.imag])


def assert_tick_obeys(poses, goals, commands, **world):
    expected = move(pose_of(poses), limit_wheels(ROBOT, Command(*jnp.array(commands).T))).pack()
    assert_allclose(follow(poses, np.array(goals)[None], ticks=1, **world)[0, 0], expected, atol=2e-6)


@pytest.mark.parametrize("case", REFERENCE["controllers"][1:], ids=lambda case: case["name"])
def test_a_tick_obeys_the_controller(kernel, case):
    world = {"barrier": "none", "controller": case["name"], "kernel": kernel}
    assert_tick_obeys(case["poses"], case["goals"], case["output"], **world)


@pytest.mark.parametrize("case", REFERENCE["barriers"], ids=lambda case: f"{case['name']}-{len(case['poses'])}")
def test_a_native_tick_obeys_the_barrier(needs_native, case):
    goals = approach_goals(case["poses"], case["commands"])
    assert_tick_obeys(case["poses"], goals, case["safe"], barrier=case["name"], sweeps=500, kernel="native")


@pytest.mark.parametrize("case", REFERENCE["motion"])
def test_a_held_command_gives_the_motion(kernel, case):
    goals = approach_goals(case["poses"], case["commands"])
    world = World(barrier="none", control="held", kernel=kernel)
    assert_allclose(
        jitted_drive(ControlLoop(world), jnp.array(case["poses"]), goals, case["ticks"]).poses, case["final"], atol=5e-5
    )
