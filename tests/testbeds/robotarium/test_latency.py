"""A script measures the testbed's latency, and copes with it."""

import runpy
import sys
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import covey
from covey.env import Env
from covey.sim.control.tick import ControlLoop
from covey.sim.presets import DISTURBANCES, PRESETS, Disturbances
from covey.sim.world import World
from covey.tasks import Navigation, solids
from covey.testbeds.latency import LatencyEstimator
from covey.testbeds.program import deployed_world
from covey.testbeds.robotarium.script.program import write_script
from covey.testbeds.robotarium.script.simulators import Disturbed, Undisturbed


def late(ticks, noise=0.0):
    return type("Late", (Undisturbed,), {"disturbances": Disturbances(latency_ticks=ticks, pose_noise=noise)})


@pytest.mark.parametrize("latency", [0, 2, 11])
def test_the_estimate_is_right_through_noise(latency):
    testbed = late(latency, noise=0.01)(number_of_robots=2, initial_conditions=np.array([[0.0, 1], [0, 0], [0, 3]]))
    estimator, before = LatencyEstimator(2, expected=4, most=15, radius=0.055, tick=0.033), testbed.get_poses().T
    assert estimator.ticks == 0 and not estimator.informed
    for commands in np.random.default_rng(1).uniform(-1, 1, (30, 2, 2)).repeat(30, axis=0) * (0.1, 1.5):
        testbed.set_velocities([0, 1], commands.T)
        testbed.step()
        estimator.update(before, commands, before := testbed.get_poses().T)
    assert estimator.ticks == latency and estimator.informed


@pytest.mark.parametrize(
    ("trained", "allowed"),
    [
        ({}, (0, 0.0002, 8, 0.05)),
        ({"pose_noise": 1e-4}, (0, 0.0002, 8, 0.05)),
        ({"action_noise": 0.03, "pose_noise": 0.01, "latency_ticks": 6}, (0.03, 0.01, 8, 0.05)),
        ({"latency_ticks": 12, "wheel_error": 0.2}, (0, 0.0002, 12, 0.2)),
        ({"latency_ticks": 2, "drawn": ("latency_ticks",)}, (0, 0.0002, 8, 0.05)),
    ],
)
def test_a_script_allows_for_the_larger_of_its_policy_s_errors_and_the_testbed_s(trained, allowed):
    world = deployed_world(World(**trained), "testbed")
    assert tuple(getattr(world, name) for name in DISTURBANCES) == allowed
    assert world.assumed_latency == allowed[2]
    assert ControlLoop(world).allowance >= ControlLoop(World().at("testbed")).allowance


def test_a_latency_that_was_drawn_in_training_does_not_lower_the_expected_one():
    env = covey.make("navigation", world={"latency_ticks": 10, "drawn": ("latency_ticks",)})
    assert "\n    latency=8,\n" in write_script(covey.load("navigation").on(env), seed=0)


def test_the_dry_run_has_the_testbed_s_errors():
    assert all(getattr(Disturbed.disturbances, name) == PRESETS["testbed"][name] for name in DISTURBANCES)


@pytest.mark.slow
def test_a_script_prints_the_latency_and_keeps_nearer_to_its_prompt_path(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rps.robotarium", SimpleNamespace(Robotarium=None))
    # Its moves are fixed, since a policy that sees late poses may choose others, which no compensation could undo.
    policy, gaps = covey.actor(lambda time, view: (time + 1, 1 + (time // 2 + jnp.arange(3)) % 4), memory=0), {}
    for compensate in (True, False):
        env = covey.make("navigation", horizon=6, world={"compensate": compensate})
        (script := tmp_path / "experiment.py").write_text(write_script(policy.on(env), seed=0))
        names, paths = runpy.run_path(script), {}
        for latency in (0, 6):
            figures = names["run"](names["EXPERIMENT"], late(latency), show=False)
            assert figures["latency_ticks"] == latency and f"latency_ticks: {latency}" in capsys.readouterr().out
            paths[latency] = np.load("trajectory.npy")[..., :2]
            for saved in tmp_path.glob("*.npy"):
                saved.unlink()
        gaps[compensate] = np.abs(paths[6][6:] - paths[0][:-6]).mean()
    assert gaps[True] < gaps[False] / 2
    names["run"](names["EXPERIMENT"], late(20), show=False)
    assert "latency_ticks: 15\nThe latency may be longer" in capsys.readouterr().out
    assert covey.compare(policy.on(env), ".").estimates["world.latency_ticks"] == 20


@pytest.mark.slow
def test_a_wait_for_a_lost_robot_is_not_taken_for_drift(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Walled(Navigation):
        name = "walled"

        def start(self, key):
            return jnp.zeros((1, 3)), super().start(key)[1]

        def obstacles(self, now):
            return solids.walls([0.45, -1], [0.45, 1])

    class Blinking(late(8)):
        ticks = count()

        def get_poses(self):
            return super().get_poses() * (np.nan if 30 <= next(self.ticks) < 90 else 1)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rps.robotarium", SimpleNamespace(Robotarium=None))
    charge = covey.actor(lambda view: jnp.array([[0.2, 0.0]]), actions="commands")
    (script := tmp_path / "experiment.py").write_text(write_script(charge.on(Env(Walled(robots=1, horizon=6))), seed=0))
    names = runpy.run_path(script)
    assert names["run"](names["EXPERIMENT"], Blinking, show=False)["touching"] == 0
    x = np.load("trajectory.npy")[:, 0, 0]
    assert x.max() == pytest.approx(x[-1], abs=0.002) and x[-1] == pytest.approx(0.45 - 0.175, abs=0.005)
