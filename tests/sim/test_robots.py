"""Robots and arenas are values: the simulator, features and pictures read them, and name no constant of their own."""

import re
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from support import ROOT, untrained

import covey
from covey.sim.arena import Arena
from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.robots import ROBOTARIUM_ROBOT
from covey.sim.wheeled import Wheeled
from covey.sim.world import World
from covey.tasks import TASKS
from covey.tasks.declarations import Physics

LARGE = replace(
    ROBOTARIUM_ROBOT,
    radius=0.11,
    max_speed=0.4,
    wheel_base=0.22,
    wheel_radius=0.032,
    collision_reach=0.05,
    collision_distance=0.27,
)
HALL = Arena(6.4, 4.0)


def driven(loop, poses, goals, ticks, solids=None):
    return jax.jit(lambda: drive(loop, jnp.array(poses), jnp.array(goals), ticks, True, Conditions(solids=solids)))()


def test_a_robot_of_twice_the_size_and_speed_drives_to_the_new_walls_and_keeps_the_new_distance(kernel):
    poses = [(2, 1, 0), (-2, 1, np.pi / 2), (-1, -1, 0), (1, -1, np.pi)]
    goals = [(9, 1), (-2, 9), (1, -1), (-1, -1)]  # two beyond the walls, and two through each other
    motion = driven(ControlLoop(World(kernel=kernel), LARGE, HALL), poses, goals, 120)
    assert_allclose([motion.poses[0, 0], motion.poses[1, 1]], [3.2 - 0.1, 2 - 0.1], atol=0.005)
    assert_allclose(np.diff(motion.path[:, 0, 0]).max() / 0.033, 0.4, rtol=1e-3)
    gaps = np.linalg.norm(motion.path[:, 2, :2] - motion.path[:, 3, :2], axis=1)
    assert 0.4 + 2 * 0.1 <= gaps.min() < 0.9  # the barrier's radius between points 0.1 ahead, and its margin
    assert not any(motion.safety.violations.values())


def test_the_new_size_decides_what_is_a_violation(kernel):
    poses = [(0, 0, 0), (0, 0.26, 0), (3.1, 1.9, 0), (3.3, 0, 0)]
    loop = ControlLoop(World(barrier="none", kernel=kernel), LARGE, HALL)
    counts = driven(loop, poses, np.array(poses)[:, :2], 1).safety
    assert (counts.too_close, counts.outside) == (1, 1)


@pytest.mark.parametrize(
    ("barrier", "controller", "speed"),
    [("robust", "approach", 2), ("standard", "point", 2), ("standard", "projected", 1), ("robust", "pose", 1)],
)
@pytest.mark.slow
def test_a_larger_robot_takes_the_same_path_to_scale(kernel, barrier, controller, speed):
    """At the old speed it takes twice the ticks, so the paths differ by the error of Euler's method."""
    world, ticks = World(kernel=kernel, barrier=barrier, controller=controller, sweeps=16), 150
    poses = np.array([(-0.4, 0, 0), (0.4, 0.1, 3), (1.2, 0.7, 0.5), (-1, -0.6, 0)])
    goals, disc = np.array([(0.5, 0), (-0.5, 0.1), (1.7, 1.1), (0, -0.6)]), np.array([(-0.5, -0.75, 1, 0, 0, 0, 0.1)])
    small = driven(ControlLoop(world), poses, goals, ticks, jnp.array(disc)).path[..., :2]
    loop = ControlLoop(world, replace(LARGE, max_speed=0.2 * speed), HALL)
    large = driven(loop, poses * (2, 2, 1), 2 * goals, ticks * 2 // speed, jnp.array(disc * (2, 2, 1, 1, 2, 2, 2)))
    assert_allclose(large.path[2 // speed - 1 :: 2 // speed, :, :2] / 2, small, atol=1e-4 if speed == 2 else 0.015)


@dataclass(frozen=True, kw_only=True)
class InTheHall(TASKS["navigation"]):
    name = "in-the-hall"
    physics = Physics(Wheeled(LARGE, HALL))


@pytest.mark.slow
def test_a_task_s_waypoints_picture_and_export_follow_its_robot_and_arena(tmp_path):
    env = covey.make(InTheHall, robots=1, horizon=2)
    state = env.placed(env.reset(jax.random.key(0))[0], jnp.array([(2.9, 0, 0)]))
    assert_allclose(env.targets(state, jnp.array([3])), [(3.0, 0)])
    covey.render(untrained(env), tmp_path / "hall.png")
    width, height = Image.open(tmp_path / "hall.png").size
    assert width / height == pytest.approx(6.48 / 4.2, rel=0.01)
    with pytest.raises(covey.CoveyError, match="another model or in another arena"):
        covey.export(untrained(env), tmp_path / "hall.py")


def test_above_the_simulator_only_the_testbed_and_its_floor_name_the_robotarium_s_values():
    source = ROOT / "src" / "covey"
    naming = [x for x in source.rglob("*.py") if re.search(r"ROBOTARIUM_(ROBOT|ARENA)|Wheeled\(\)", x.read_text())]
    allowed = ("sim", "testbeds/robotarium", "tasks/builtin/floor.py")
    assert naming and all(any(path.is_relative_to(source / x) for x in allowed) for path in naming)
