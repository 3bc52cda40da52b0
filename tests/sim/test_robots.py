"""Robots and arenas are values: the simulator, features and pictures read them, and name no constant of their own."""

import re
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rooms import write_robot
from support import ROOT, untrained

import covey
from covey.sim import robot_files
from covey.sim.bodies import Robots
from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.motion import at_standstill
from covey.sim.robots import ROBOTARIUM_ROBOT, ROBOTS, TICK
from covey.sim.world import World
from covey.tasks import TASKS, teams

LARGE = replace(ROBOTARIUM_ROBOT, radius=0.11, max_speed=0.4, wheel_base=0.22, collision_reach=0.05)
HALL = {"width": 6.4, "height": 4.0}
MIXED = ["turtlebot3", "turtlebot4", "e-puck", "robomaster"]


def driven(loop, poses, goals, ticks, solids=None):
    robot = Robots.draw(loop.world.models, jax.random.key(0), len(poses)) if loop.world.fleet else None
    velocity = at_standstill(loop.robot, len(poses)) if (robot or loop.robot).coasts else None
    conditions = Conditions(solids=solids, robot_state=velocity, robot=robot)
    return jax.jit(lambda: drive(loop, jnp.array(poses, float), jnp.array(goals, float), ticks, True, conditions))()


def test_a_robot_of_twice_the_size_and_speed_drives_to_the_new_walls_and_keeps_the_new_distance(kernel):
    poses = [(2, 1, 0), (-2, 1, np.pi / 2), (-1, -1, 0), (1, -1, np.pi)]
    goals = [(9, 1), (-2, 9), (1, -1), (-1, -1)]  # two beyond the walls, and two through each other
    motion = driven(ControlLoop(World(kernel=kernel, **HALL), LARGE), poses, goals, 120)
    assert_allclose([motion.poses[0, 0], motion.poses[1, 1]], [3.2 - 0.1, 2 - 0.1], atol=0.005)
    assert_allclose(np.diff(motion.path[:, 0, 0]).max() / 0.033, 0.4, rtol=1e-3)
    gaps = np.linalg.norm(motion.path[:, 2, :2] - motion.path[:, 3, :2], axis=1)
    assert 0.4 + 2 * 0.1 <= gaps.min() < 0.9  # the barrier's radius between points 0.1 ahead, and its margin
    assert not any(motion.safety.violations.values())


@pytest.mark.slow
def test_bodies_decide_what_is_a_violation(kernel):
    """The radii are 0.125, 0.17, 0.035 and 0.2. The first two touch, the third is just clear, and the last is not."""
    poses = [(0, 0, 0), (0, 0.29, 0), (3.16, 1.96, 0), (3.01, 0, 0)]
    loop = ControlLoop(World(barrier="none", kernel=kernel, fleet=MIXED, **HALL))
    counts = driven(loop, poses, np.array(poses)[:, :2], 1).safety
    assert (counts.too_close, counts.outside) == (1, 1)


@pytest.mark.parametrize(
    ("barrier", "controller"),
    [("robust", "approach"), ("standard", "point"), ("standard", "projected"), ("robust", "pose")],
)
@pytest.mark.slow
def test_a_larger_and_faster_robot_takes_the_same_path_to_scale(kernel, barrier, controller):
    world, ticks = World(kernel=kernel, barrier=barrier, controller=controller, sweeps=16), 150
    poses = np.array([(-0.4, 0, 0), (0.4, 0.1, 3), (1.2, 0.7, 0.5), (-1, -0.6, 0)])
    goals, disc = np.array([(0.5, 0), (-0.5, 0.1), (1.7, 1.1), (0, -0.6)]), np.array([(-0.5, -0.75, 1, 0, 0, 0, 0.1)])
    small = driven(ControlLoop(world), poses, goals, ticks, jnp.array(disc)).path[..., :2]
    loop = ControlLoop(replace(world, **HALL), LARGE)
    large = driven(loop, poses * (2, 2, 1), 2 * goals, ticks, jnp.array(disc * (2, 2, 1, 1, 2, 2, 2)))
    assert_allclose(large.path[..., :2] / 2, small, atol=1e-4)


@pytest.mark.grid
def test_motors_follow_the_closed_forms_of_a_lag_and_of_a_limit_on_acceleration(tmp_path, kernel):
    fleet = [
        write_robot(tmp_path / "lagging.toml", lag=0.3),
        write_robot(tmp_path / "heavy.toml", max_acceleration=0.25),
        write_robot(tmp_path / "turning.toml", max_turn_rate=0.5),
    ]
    loop = ControlLoop(World(kernel=kernel, fleet=fleet, barrier="none", actions="velocity", **HALL))
    path = driven(loop, [(0, -1, 0), (0, 0, 0), (0, 1, 0)], [(0.2, 0), (9, 0), (0.2, 1)], 60).path
    steps, ticks = np.diff(path, axis=0) / TICK, np.arange(2, 61)
    assert_allclose(steps[:, 0, 0], 0.2 * (1 - (0.3 / (0.3 + TICK)) ** ticks), atol=1e-4)
    assert_allclose(steps[:, 1, 0], np.minimum(0.25 * TICK * ticks, 0.3), atol=1e-4)
    assert_allclose([np.hypot(*steps[-1, 2, :2]), steps[-1, 2, 2]], [0.1, 0.5], atol=1e-4)  # the same arc, slower


@pytest.mark.grid
def test_a_holonomic_robot_drives_straight_at_its_goal_without_turning(kernel):
    motion = driven(
        ControlLoop(World(kernel=kernel, robot="robomaster", barrier="standard")), [(0, 0, 1)], [(1, -1)], 300
    )
    assert_allclose(motion.poses[0], [1, -1, 1], atol=1e-3)
    assert_allclose(motion.path[:, 0, 0], -motion.path[:, 0, 1], atol=1e-5)


@dataclass(frozen=True, kw_only=True)
class Flat(TASKS["navigation"]):
    name = "flat"
    limit: float = 0.0

    def speed_limits(self, now):
        return jnp.array([self.limit, jnp.inf])


@pytest.mark.grid
@pytest.mark.parametrize("preset", ["none", "mild"])
@pytest.mark.parametrize("barrier", ["robust", "standard"])
def test_a_robot_with_no_speed_left_is_not_pushed_by_its_team_mate(kernel, barrier, preset):
    def pushed(task, **options):
        env = covey.make(task, robots=2, world={"kernel": kernel, "barrier": barrier, "preset": preset}, **options)
        state = env.placed(env.reset(jax.random.key(0))[0], jnp.array([(0, 0, 0), (-0.6, 0, 0)]))
        state, steps = jax.lax.scan(env.step, state, jnp.tile(jnp.array([0, 3]), (12, 1)))
        assert not steps.safety.too_close.any()
        return np.linalg.norm(state.now.positions[0])

    assert pushed("navigation") > 0.09 and pushed(Flat) == 0
    assert 0 < pushed(Flat, limit=0.005) <= 0.005 * 12 * 30 * TICK + 1e-6


def test_robots_are_dealt_in_turn_and_their_figures_can_be_their_capabilities():
    env = covey.make("crowd", robots=5, capabilities="physical", visibility="own", world={"fleet": MIXED})
    state, step = env.reset(jax.random.key(0))
    assert_allclose(state.now.robot.radius, [0.125, 0.17, 0.035, 0.2, 0.125])
    assert_allclose(step.observation[2:4, -6:], [(0.035, 0.129, 4.868, 5, 0, 0), (0.2, 1, 3, 2, 0.1, 1)], rtol=1e-3)
    assert env.layout == covey.make("crowd", robots=5, capabilities="physical", visibility="own").layout
    with pytest.raises(covey.CoveyError, match="Did you mean 'radius'"):
        teams.Physical(["radios"])


def test_drawn_figures_fill_their_ranges_and_keep_a_body_possible(tmp_path):
    ranges = {"radius": [0.02, 0.2], "max_speed": [0.1, 1.0], "wheel_base": [0.03, 0.3], "lag": [0, 0.2]}
    path = write_robot(tmp_path / "drawn.toml", drive=["differential", "holonomic"], **ranges)
    fleet = World(fleet=[path, "e-puck"]).models
    robot = jax.vmap(lambda key: Robots.draw(fleet, key, 2))(jax.random.split(jax.random.key(0), 2000))
    assert_allclose(np.percentile(robot.radius[0], [0, 50, 100]), [0.02, 0.004**0.5, 0.2], rtol=0.06)
    assert_allclose(np.percentile(robot.lag[0], [0, 50, 100]), [0, 0.1, 0.2], atol=0.01)
    assert set(np.unique(robot.holonomic[0])) == {0, 1} and (robot.radius[1] == np.float32(0.035)).all()
    assert (robot.wheel_base <= 2.0001 * robot.radius).all() and (robot.max_speed * TICK <= 1.0001 * robot.radius).all()


@pytest.mark.parametrize("name", list(ROBOTS)[1:])
def test_a_built_in_robot_is_what_its_file_would_say(name):
    assert robot_files.parse(robot_files.text_of(ROBOTS[name]).encode("utf-8-sig")) == (ROBOTS[name],) * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"radius": -0.1}, "radius must be a number of metres, from 0.01 to 2, not -0.1"),
        ({"radius": 105}, "metres"),
        ({"max_speed": 220}, "metres a second"),
        ({"max_turn_rate": 160}, "radians a second"),
        ({"lag": 100}, "seconds"),
        ({"lag": float("nan")}, "seconds"),
        ({"radius": "0.1"}, "must be a number"),
        ({"max_speed": None}, "lacks max_speed"),
        ({"max_sped": 1}, "Did you mean 'max_speed'"),
        ({"drive": "ackermann"}, "Unknown drive"),
        ({"wheel_base": 0.3}, "wider than the body"),
        ({"max_speed": 5}, "more than its radius in a tick"),
        ({"radius": [0.2, 0.1]}, r"\[least, greatest\]"),
        ({"rays": 8}, "lacks their max_range"),
        ({"rays": 360, "max_range": 3}, "from 1 to 64"),
        ({"ray_angles": [0, 45], "max_range": 3}, "radians"),
    ],
)
def test_a_bad_robot_file_is_refused_with_its_cause(tmp_path, keys, message):
    with pytest.raises(covey.CoveyError, match=rf"mine\.toml: .*{message}"):
        covey.make("crowd", world={"robot": write_robot(tmp_path / "mine.toml", **keys)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world": {"robot": "turtlebot"}}, "Did you mean 'turtlebot"),
        ({"world": {"robot": "none.toml"}}, "Cannot read none.toml, for world.robot: No such file"),
        ({"world": {"robot": "e-puck", "fleet": ["e-puck"]}}, "not both"),
        ({"world": {"fleet": "e-puck"}}, "must be a list"),
        ({"world": {"robot": "robomaster", "width": 0.5}}, "fits nowhere"),
        ({"world": {"width": 3200}}, "from 0 to 1,000"),
        ({"world": {"robot": "turtlebot4", "width": 2, "height": 2}}, "Lower task.robots"),
        ({"world": {"robot": "robomaster"}, "sensors": ["ranges"]}, "has no ray_angles"),
        ({"world": {"fleet": MIXED[1:3]}, "sensors": ["ranges"]}, "needs the same ray_angles"),
    ],
)
def test_a_world_that_cannot_be_is_refused(options, message):
    with pytest.raises(covey.CoveyError, match=message):
        _ = covey.make("crowd", **options).layout


@pytest.mark.slow
def test_a_policy_s_inputs_are_the_same_for_a_robot_and_an_arena_of_twice_the_size(tmp_path):
    def inputs(scale):
        figures = {"radius": 0.1 * scale, "max_speed": 0.3 * scale, "rays": 4, "max_range": 2.0 * scale}
        world = {"robot": write_robot(tmp_path / "mine.toml", **figures), "ray_outliers": 0}
        policy = untrained(env := covey.make("crowd", robots=3, sensors=["ranges"], world=world))
        state, step = env.reset(jax.random.key(0))
        memory, actions = policy.act(policy.start(), step.observation)
        return policy.forward(memory, env.step(state, actions)[1].observation).inputs

    assert_allclose(inputs(2), inputs(1), atol=1e-3)


@pytest.mark.slow
def test_waypoints_picture_and_export_follow_the_robot_and_the_arena(tmp_path):
    env = covey.make(
        "tag", robots=2, horizon=2, world={"robot": str(write_robot(tmp_path / "big.toml", radius=0.11)), **HALL}
    )
    state = env.placed(env.reset(jax.random.key(0))[0], jnp.array([(2.9, 0, 0), (0, 0, 0)]))
    assert_allclose(env.targets(state, jnp.array([3, 1])), [(3.0, 0), (0, 0.45)])
    covey.render(covey.actor(lambda view: jnp.zeros(2, int)).on(env), tmp_path / "hall.png")
    width, height = Image.open(tmp_path / "hall.png").size
    assert width / height == pytest.approx(3.28 / 2.2, rel=0.01)
    with pytest.raises(covey.CoveyError, match="--target python or --target ros2"):
        covey.export(covey.actor(lambda view: jnp.zeros(2, int)).on(env), tmp_path / "hall.py")


def test_a_fleet_of_the_robotarium_s_robots_is_the_robotarium():
    first, second = (covey.make("warehouse", world=x) for x in ({}, {"fleet": ["robotarium"] * 2, "width": 3.2}))
    assert_array_equal(*(env.reset(jax.random.key(0))[1].observation for env in (first, second)))


def test_above_the_simulator_only_the_testbed_and_its_floor_name_the_robotarium_s_values():
    source = ROOT / "src" / "covey"
    naming = [x for x in source.rglob("*.py") if re.search(r"ROBOTARIUM_(ROBOT|ARENA)|Wheeled\(\)", x.read_text())]
    allowed = ("sim", "testbeds/robotarium", "tasks/builtin/floor.py")
    assert naming and all(any(path.is_relative_to(source / x) for x in allowed) for path in naming)
