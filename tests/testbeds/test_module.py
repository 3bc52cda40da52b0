"""The `python` target, on its own and in MuJoCo."""

import runpy
import subprocess
import sys
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from rooms import write_map, write_robot
from support import ROOT, covey_here, untrained

import covey
from covey.actors.scripted import Expert
from covey.sim import robot_files
from covey.sim.robots import ROBOTS, TICK
from covey.tasks import TASKS
from covey.testbeds.motors import fit_motors

slow = pytest.mark.slow
MIXED = ["turtlebot3", "turtlebot4", "e-puck", "robomaster"]


def exported(actor, folder):
    path = covey.export(actor, folder / "controller.py", target="python").path
    return path, runpy.run_path(str(path))["Controller"]


@pytest.fixture(scope="module")
def physics():
    pytest.importorskip("mujoco")
    return runpy.run_path(str(ROOT / "examples" / "in_mujoco.py"))


@pytest.fixture(scope="module")
def on_a_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    world = {"robot": write_robot(folder / "mine.toml", lag=0.2, wheel_base=0.16), "map": write_map(folder)}
    expert = Expert().on(covey.make("crowd", robots=4, horizon=70, world=world))
    return expert, *exported(expert, folder)


@slow
def test_the_module_needs_only_numpy(on_a_map):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['jax', 'covey', 'scipy', 'matplotlib', 'yaml', 'PIL']))\n"
        "from controller import Controller\n"
        "team = Controller(99); print(team.step(team.start.tolist()).shape)"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], cwd=on_a_map[1].parent, capture_output=True, text=True
    )
    assert done.stdout == "(4, 2)\n", done.stderr


@slow
def test_it_moves_nothing_from_an_illegal_start_or_with_a_lost_pose(on_a_map):
    team = on_a_map[2]()
    for robot, place, reason in [
        (0, team.start[1, :2], "Two robots touch"),
        (0, (2, 3), "wall"),
        (2, np.nan, "finite"),
    ]:
        poses = team.start.copy()
        poses[robot, :2] = place
        with pytest.warns(UserWarning, match=reason):
            assert not team.step(poses).any()
    assert team.step(team.start).any() and not team.step(poses).any() and team.step(team.start).any()
    for arguments, keywords, message in [
        ([team.start.T], {}, r"shape \[4, 3\]"),
        ([team.start], {"gyro": 0}, "sensors"),
    ]:
        with pytest.raises(ValueError, match=message):
            team.step(*arguments, **keywords)
    with pytest.raises(ValueError, match="from 0 to 99"):
        on_a_map[2](100)


@slow
def test_on_a_map_in_mujoco_nothing_touches_and_compare_measures_the_robots(on_a_map, physics, tmp_path):
    expert, _, controller = on_a_map
    room = physics["Room"](expert.env)
    scores = [physics["play"](room, last := controller(episode), latency=3) for episode in range(3)]
    assert not any(score["touched"] for score in scores) and not last.step(room.poses()).any()
    assert (
        np.mean([x["arrived"] for x in scores])
        >= 0.9 * covey.evaluate(expert, episodes=3).metrics["arrived"].mean
        > 0.7
    )
    compared = covey.compare(expert, last.save(tmp_path), tmp_path / "comparison.png")
    measured = robot_files.parse(compared.robot_files["mine.toml"].read_bytes()).low
    assert compared.testbed["arrived"] == scores[-1]["arrived"] and compared.estimates["world.latency_ticks"] in (3, 4)
    assert (measured.lag, measured.max_speed, measured.max_turn_rate) == pytest.approx((0.2, 0.3, 2), rel=0.15)
    with pytest.raises(covey.CoveyError, match=r"exported with mine\.toml and map\.yaml"):
        covey.compare("crowd", tmp_path, tmp_path / "other.png", expert=True)
    files = {"world.robot": expert.env.world.robot.path, "world.map": expert.env.world.map.path}
    assert covey.compare("crowd", tmp_path, tmp_path / "other.png", expert=True, settings=files).covey == compared.covey


def huddle(view):
    return jnp.zeros((4, 2))


@slow
def test_a_mixed_fleet_that_rushes_together_in_mujoco_touches_only_without_the_filter(physics, tmp_path):
    env = covey.make("crowd", robots=4, horizon=30, world={"fleet": MIXED, "width": 3.6, "height": 3.6})
    team = exported(covey.actor(huddle, actions="waypoints").on(env), tmp_path)[1]()
    room = physics["Room"](env)
    assert not physics["play"](room, team)["touched"]
    commands = np.array(team.commands)
    assert commands.shape[1:] == (4, 3) and commands[:, 3, 1].any() and not commands[:, :3, 1].any()
    assert np.linalg.norm(room.poses()[:, :2], axis=1).mean() < 0.7 * np.linalg.norm(team.start[:, :2], axis=1).mean()
    for _ in range(200):
        room.drive(np.tile([1.0, 0, 0], (4, 1)))
    assert room.touched


@dataclass(frozen=True, kw_only=True)
class Flat(TASKS["crowd"]):
    name = "flat"

    def speed_limits(self, now):
        return jnp.array([0, 0.05, 9])


@slow
def test_sensors_are_keywords_and_speed_limits_hold(tmp_path):
    env = covey.make(Flat, robots=3, horizon=3, sensors=["ranges", "gyro", "encoders"], world={"robot": "turtlebot3"})
    team = exported(untrained(env), tmp_path)[1]()
    readings = {"ranges": np.full((3, 16), np.nan), "gyro": np.zeros((3, 1)), "encoders": np.ones((3, 2))}
    commands = np.abs([team.step(team.start, **readings) for _ in range(30)]).max(axis=0)
    assert not commands[0].any() and 0 < commands[1, 0] <= 0.05 + 1e-6 < commands[2, 0]


@pytest.mark.parametrize(("gain", "cap", "speed"), [(1, 1, 0.22), (0.6, 1, 0.132), (1, 0.15, 0.15)])
def test_the_lag_and_the_speed_of_a_weak_robot_are_found(gain, cap, speed):
    rng = np.random.default_rng(0)
    commands = rng.uniform(-1, 1, (30, 2, 2)).repeat(15, axis=0) * (0.22, 1.5)
    poses, velocity = [np.zeros((2, 3))], np.zeros((2, 2))
    for command in np.pad(commands, [(4, 0), (0, 0), (0, 0)])[: len(commands)]:
        velocity += (1 - np.exp(-TICK / 0.25)) * (np.clip(command * (gain, 1), (-cap, -9), (cap, 9)) - velocity)
        heading = poses[-1][:, 2]
        poses.append(
            poses[-1] + TICK * velocity[:, [0, 0, 1]] * np.column_stack([np.cos(heading), np.sin(heading), [1, 1]])
        )
    poses = np.array(poses) + rng.normal(0, 0.001, np.shape(poses))
    robot, latency = fit_motors(ROBOTS["turtlebot3"], poses, commands)
    assert latency == 4 and robot.lag == pytest.approx(0.25, abs=0.03)
    assert (robot.max_speed, robot.max_turn_rate) == pytest.approx((speed, 2.84), rel=0.05)
    assert (
        fit_motors(ROBOTS["turtlebot3"], poses, 0 * commands)
        is fit_motors(ROBOTS["turtlebot3"], 0 * poses, commands)
        is None
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["crowd", "--target", "ros"], "Did you mean 'ros2'"),
        (["crowd", "--target", "ros2", "--out", "My-Team"], "small letters"),
        (["crowd", "--target", "ros2", "--out", "taken"], "already exists"),
        (["crowd", "--target", "python", "--simulator", "taken"], "only the Robotarium's script"),
        (["crowd-fleet", "--target", "python"], "drawn from ranges"),
        (["mining", "--target", "python"], "particles"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_nothing(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    assert message in " ".join(covey_here("export", *words).stderr.split())
    assert [x.name for x in tmp_path.rglob("*")] == ["taken"]
