"""The exported package, and its node over real topics."""

import json
import os
import pickle
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
from rooms import write_map

import covey
from covey.actors.scripted import Expert
from covey.sim.robots import TICK

pytestmark = pytest.mark.slow

ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros")
    world = {"robot": "turtlebot3", "map": write_map(folder)}
    expert = Expert().on(covey.make("crowd", robots=3, horizon=70, sensors=["ranges"], world=world))
    return expert, covey.export(expert, folder / "my_team", target="ros2").path


@pytest.fixture(scope="module")
def outcome(exported):
    if not (find_spec("rclpy") and find_spec("mujoco")):
        pytest.skip("it needs rclpy and MuJoCo")
    if (tried := subprocess.run(["env", *ALONE, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"ROS 2 multicasts, and no network namespace can be made for it: {tried.stderr}")
    expert, package = exported
    start = runpy.run_path(str(package / "my_team" / "controller.py"))["Controller"]().start
    world = SimpleNamespace(arena=expert.env.world.arena, models=expert.env.world.models)
    (given := package.parent / "room.pickle").write_bytes(pickle.dumps((SimpleNamespace(world=world, robots=3), start)))
    variables = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_HOME": str(package.parent)}
    command = [*ALONE, sys.executable, Path(__file__).with_name("robots.py"), package, given]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads(done.stdout) | {"log": done.stderr}


def test_the_package_has_what_ament_needs(exported):
    package = exported[1]
    manifest = ElementTree.parse(package / "package.xml")
    assert (manifest.findtext("name"), manifest.findtext("export/build_type")) == ("my_team", "ament_python")
    with mock.patch.dict(sys.modules, setuptools=(setuptools := mock.Mock())):
        runpy.run_path(str(package / "setup.py"))
    given = setuptools.setup.call_args.kwargs
    assert all((package / file).is_file() for _, files in given["data_files"] for file in files)
    assert given["entry_points"] == {"console_scripts": ["team = my_team.node:main"]}
    compile((package / "launch" / "team.launch.py").read_text(), "launch", "exec")
    code = "".join(path.read_text() for path in (package / "my_team").glob("*.py"))
    imported = set(re.findall(r"^(?:from|import) (\w+)", code, re.MULTILINE)) - sys.stdlib_module_names
    assert imported - {"numpy"} <= {x.text for x in manifest.iter("exec_depend")}


def test_nothing_is_sent_until_every_pose_is_there_the_start_is_legal_and_it_is_told(outcome):
    assert outcome["commands before the start"] == 0


def test_an_episode_ends_without_contact_and_compare_reads_its_result(outcome, exported):
    expert, package = exported
    assert outcome["touched"] == 0 and "The episode is over." in outcome["log"]
    assert set(outcome["markers"]) >= {"arena", "scene", "robots", "starts"}
    compared = covey.compare(expert, package / "result.npy", package / "comparison.png")
    assert compared.cut_short_at is None and compared.testbed["arrived"] == compared.covey["arrived"] == 1
    assert list(compared.robot_files) == ["turtlebot3"]
    assert np.load(package / "result.npy")["ranges"][0, 0].tolist() == [-1] * 4 + [1.5] + [-1] * 11


def test_every_fault_stops_every_robot_within_three_tenths_of_a_second(outcome):
    assert len(outcome["ticks to stop"]) == 9 and max(outcome["ticks to stop"].values()) * TICK <= 0.3
    for reason in ("is stale", "not finite", "in the frame 'odom'", "jumped", "Told to stop", "The node is ending"):
        assert re.search(f"Stopped. .*{reason}", outcome["log"]), reason
    assert outcome["status after the signal"] == 0


def test_an_exception_stops_every_robot(outcome):
    assert outcome["ticks to stop after an exception"] <= 6 and outcome["status after the exception"] == 1
    assert "ZeroDivisionError" in outcome["log"]
