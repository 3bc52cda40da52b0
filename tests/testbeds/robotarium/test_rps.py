"""Covey's `rps` against the official package, and its own errors and disturbances."""

import os
import random
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from testbeds.robotarium import rps_cases

from covey.errors import CoveyError
from covey.sim.presets import Disturbances
from covey.testbeds.robotarium.rps import base, kernel, modules, rules
from covey.testbeds.robotarium.rps.base import Harness

RECORDED = Path(__file__).parents[2] / "data" / "rps-reference.npz"
TOLERANCES = {"barriers": 1e-6, "start_ups": 1e-4}  # the official solver's error, which a start-up adds up
START = np.array([[-0.5, 0.5], [0.0, 0.0], [0.0, np.pi]])


@pytest.fixture(autouse=True)
def restored(monkeypatch):
    """Other tests may use the official package and the global generators."""
    monkeypatch.setattr(base.RobotariumBase, "_harness", Harness())
    monkeypatch.setattr(modules, "CVXOPT_OPTIONS", {})
    states = random.getstate(), np.random.get_state()
    others = {k: v for k, v in sys.modules.items() if k.partition(".")[0] == "rps"}
    yield
    for name in [x for x in sys.modules if x.partition(".")[0] == "rps"]:
        del sys.modules[name]
    sys.modules.update(others)
    random.setstate(states[0])
    np.random.set_state(states[1])


def robotarium(version=2, harness=None, start=START, **options):
    modules.install(version, harness or Harness())
    options |= {"skip_initialization": True} if version == 2 and "skip_initialization" not in options else {}
    make = rps_cases.module("robotarium").Robotarium
    return make(**{"number_of_robots": start.shape[1], "initial_conditions": start.copy()} | options)


def drive(robots, velocities, ticks):
    seen = []
    for _ in range(ticks):
        seen.append(robots.get_poses().copy())
        robots.set_velocities(np.arange(robots.number_of_robots), np.array(velocities))
        robots.step()
    return np.array(seen)


def assert_agrees(version, group, path):
    modules.install(version, Harness(), mentioned=modules.HEAVY)
    ours = rps_cases.answers(version, group)
    with np.load(path) as file:
        official = {name: file[name] for name in file if name.startswith(f"{version}/{group}/")}
    assert ours and ours.keys() == official.keys()
    absent = [k for k, v in modules.HEAVY.items() if not find_spec(re.split(r"\W", v)[0])]
    for name, value in official.items():
        if value.dtype.kind == "U":
            assert ours[name].tolist() == [x for x in value.tolist() if x not in absent], name
        else:
            assert ours[name].shape == value.shape, name
            np.testing.assert_allclose(1.0 * ours[name], value, 0, TOLERANCES.get(group, 1e-10), err_msg=name)


@pytest.mark.parametrize("group", rps_cases.GROUPS)
@pytest.mark.parametrize("version", [1, 2])
def test_agrees_with_the_recorded_answers_of_the_official_package(version, group):
    assert_agrees(version, group, RECORDED)


@pytest.mark.parametrize("group", ["barriers", "start_ups"])
@pytest.mark.parametrize("version", [1, 2])
def test_barriers_agree_without_a_compiler(version, group, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert kernel.library.__wrapped__() is None
    monkeypatch.setattr(kernel, "library", lambda: None)
    assert_agrees(version, group, RECORDED)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "variable"), [(1, "ROBOTARIUM_SIMULATOR_V1"), (2, "ROBOTARIUM_SIMULATOR")])
def test_agrees_with_the_official_package(version, variable, tmp_path):
    if not (folder := os.environ.get(variable)):
        pytest.skip(f"{variable} names no checkout")
    command = [sys.executable, rps_cases.__file__, str(version), tmp_path / "live.npz"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": folder, "MPLBACKEND": "Agg"}, check=True)
    for group in rps_cases.GROUPS:
        assert_agrees(version, group, tmp_path / "live.npz")


def test_a_script_imports_neither_jax_nor_matplotlib():
    script = """
import sys
from covey.testbeds.robotarium.rps import base, modules
for version in 1, 2:
    modules.install(version, base.Harness())
    from rps.robotarium import *
    from rps.utilities.barrier_certificates import *
    from rps.utilities.misc import *
    Robotarium(number_of_robots=2, show_figure=True)
print(*{"jax", "jaxtyping", "matplotlib", "cvxopt", "scipy"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize("version", [1, 2])
def test_mistakes_are_named(version):
    robots = robotarium(version)
    with pytest.raises(AssertionError, match="without get_poses"):
        robots.step()
    robots.get_poses()
    with pytest.raises(AssertionError, match="twice in one tick"):
        robots.get_poses()
    for shape in [(2, 3), (2,), (2, 2, 1)]:
        with pytest.raises(CoveyError, match=rf"\(2, 2\).*{re.escape(str(shape))}"):
            robots.set_velocities(np.arange(2), np.zeros(shape))
    with pytest.raises(ValueError, match=r"NaN or infinity in the columns \[1\]"):
        robots.set_velocities(np.arange(2), np.array([[0, np.nan], [0, 0]]))
    with pytest.raises(CoveyError, match=r"\(2, N\) and \(3, N\).*\(2, 2\) and \(2, 3\)"):
        rps_cases.module("transformations").create_si_to_uni_dynamics()(np.zeros((2, 2)), START.T)
    with pytest.raises(CoveyError, match="2019"):
        rps_cases.module("robotarium").Robotarium(number_of_agents=3, save_data=False)
    with pytest.raises(CoveyError, match=r"\(3, 3\).*\(3, 2\)"):
        robotarium(version, number_of_robots=3)
    with pytest.raises(CoveyError, match="22 chargers" if version == 2 else "at most 50"):
        robotarium(version, start=np.zeros((3, 51)))


def test_the_harness_sees_every_tick_and_is_asked_for_axes_once():
    class Watcher(Harness):
        def constructed(self, testbed):
            self.ticks, self.asked = [], 0

        def stepped(self, testbed):
            self.ticks.append(testbed.initializing)

        def axes(self, testbed):
            self.asked += 1
            return "axes"

    robots = robotarium(harness=(harness := Watcher()), skip_initialization=False, show_figure=True)
    drive(robots, np.zeros((2, 2)), 3)
    assert harness.testbeds == [robots] and harness.asked == 0
    assert harness.ticks == [True] * robots._monitor.start_up_ticks + [False] * 3
    assert np.abs(robots._monitor.judged().start - START)[:2].max() < 0.05
    assert (robots._axes_handle, robots._axes_handle, harness.asked) == ("axes", "axes", 1)
    assert not hasattr(robotarium(), "_fig")


@pytest.mark.parametrize(("version", "counter"), [(1, "_iterations"), (2, "_iteration")])
def test_a_script_may_reset_the_official_counters_but_not_the_verdict(version, counter):
    robots = robotarium(version)
    drive(robots, [[0.2, 0.2], [0, 0]], 70)
    setattr(robots, counter, 0)
    robots._errors, robots._called_step_already, robots._checked_poses_already = {}, True, False
    drive(robots, np.zeros((2, 2)), 3)
    assert getattr(robots, counter) == 3 and robots._monitor.judged().too_close


def test_version_1_reports_ids_that_it_ignores():
    harness, calls = Harness(), []
    harness.ids_ignored = lambda: calls.append(1)
    robots = robotarium(1, harness)
    for ids in (range(2), np.arange(2), [1, 0]):
        robots.set_velocities(ids, np.zeros((2, 2)))
    assert calls == [1]


def test_the_verdict_dates_the_first_violation_across_batches():
    robots = robotarium()
    drive(robots, [[0.04, 0.04], [0, 0]], 330)
    gaps = 0.95 - 0.08 * 0.033 * np.arange(330)
    verdict = robots._monitor.judged()
    assert verdict.first_violation == np.argmax(gaps <= 0.135) > rules.BATCH
    counts = verdict.too_close, verdict.outside, verdict.over_limit, verdict.least_gap
    assert counts == pytest.approx(((gaps <= 0.135).sum(), 0, 0, gaps[-1]))
    others = np.array([[1.61, 1], [0, 0], [0, 0]])
    assert rules.offenders(np.hstack([robots._poses, others])).tolist() == [True, True, True, False]


def test_latency_delays_commands():
    late = drive(robotarium(harness=Harness(Disturbances(latency_ticks=4))), [[0.1, 0.1], [1, 0]], 12)
    np.testing.assert_allclose(late[4:], drive(robotarium(), [[0.1, 0.1], [1, 0]], 8), atol=1e-12)


def test_pose_noise_changes_only_what_is_seen_and_draws_from_its_own_generator():
    np.random.seed(0)
    robots = robotarium(1, Harness(Disturbances(pose_noise=0.01)), start=np.zeros((3, 20)))
    seen = drive(robots, np.zeros((2, 20)), 100)
    np.testing.assert_allclose(seen.std(axis=(0, 2)), [0.01, 0.01, 0.01 / 0.11], rtol=0.06)
    assert not robots.poses.any()
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_version_1s_poses_stay_live_under_disturbances():
    robots = robotarium(1, Harness(Disturbances(pose_noise=0.001)))
    kept = robots.get_poses()
    robots.step()
    drive(robots, [[0.2, 0.2], [0, 0]], 20)
    assert 0 < np.abs(kept - robots.poses)[:2].max() < 0.004 < np.abs(kept - START)[0].min()


def speeds(disturbances, command, ticks, seed=0):
    """The (v, w) of 50 robots in each tick."""
    steps = np.diff(
        drive(robotarium(1, Harness(disturbances, seed), np.zeros((3, 50))), [[command], [0]], ticks + 1), axis=0
    )
    return np.hypot(steps[:, 0], steps[:, 1]) / 0.033, steps[:, 2] / 0.033


def test_wheel_error_scales_each_wheel_within_its_limit():
    v, w = speeds(Disturbances(wheel_error=0.2), 0.1, 2)
    gains = np.array([v - w * 0.105 / 2, v + w * 0.105 / 2]) / 0.1
    np.testing.assert_allclose(gains[:, 0], gains[:, 1])
    assert 0.8 <= gains.min() < 0.83 and 1.17 < gains.max() <= 1.2
    assert speeds(Disturbances(wheel_error=0.2), 0.2, 1)[0].max() == pytest.approx(0.2)


def test_action_noise_holds_for_30_ticks_and_may_be_drawn():
    _, w = speeds(Disturbances(action_noise=0.02), 0.1, 31)
    np.testing.assert_allclose(w[0], w[29])
    assert np.std(w[[0, 30]]) == pytest.approx(0.02, rel=0.2) and not np.allclose(w[29], w[30])
    drawn = [speeds(Disturbances(action_noise=0.02, drawn=("action_noise",)), 0.1, 1, x)[1].std() for x in range(20)]
    assert min(drawn) < 0.005 and 0.015 < max(drawn) < 0.026


def test_ray_dropout_is_the_share_of_hits_that_are_lost():
    robots, hits = robotarium(harness=Harness(Disturbances(ray_dropout=0.5)), use_distance_sensors=True), []
    np.random.seed(0)
    for _ in range(200):
        drive(robots, np.zeros((2, 2)), 1)
        hits.append(robots.get_distances()[3] >= 0)
    assert np.mean(hits) == pytest.approx(0.5, abs=0.08)


def test_a_drawn_robot_points_along_its_heading():
    from matplotlib.figure import Figure

    modules.install(2, Harness())
    axes = Figure().subplots()
    patch = sys.modules["rps.patch_creation.gternal_patch"].GTERNALRobotPatch(axes, np.array([1, 0.5, np.pi]))
    patch.set_led([255, 0, 0])
    arrow = axes.patches[-1]
    np.testing.assert_allclose(arrow.get_xy()[0], [1 - 0.75 * 0.055, 0.5])
    assert arrow.get_facecolor() == (1, 0, 0, 1)
