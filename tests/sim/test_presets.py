import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import covey
from covey.config.registry import Registry
from covey.config.resolution import resolve
from covey.config.settings import adjust
from covey.sim.presets import PRESETS
from covey.sim.world import World

TESTBED = World().at("testbed")


def test_the_preset_is_what_was_fitted():
    rows = json.loads((Path(__file__).parents[2] / "benchmarks/results/fit-testbed.json").read_text())["rows"]
    (fitted,) = (row for row in rows if row.get("fitted_on") == "slam15")
    for name in set(PRESETS["testbed"]) - {"action_noise", "wheel_error"}:
        assert getattr(TESTBED, name) == pytest.approx(fitted[name], rel=0.1), name


def test_a_preset_undoes_the_one_before_and_keeps_what_the_user_chose():
    assert TESTBED.at("none") == World()
    assert TESTBED.at("mild") == World().at("mild")
    assert World(ray_dropout=0.5).at("severe").ray_dropout == 0.5
    assert replace(TESTBED, ray_dropout=0.5).at("none") == World(ray_dropout=0.5)


def test_later_settings_undo_a_preset_in_the_same_way():
    env = covey.make("cluttered-navigation", world={"preset": "testbed", "ray_bias": 0.01})
    assert adjust(env, {"world.preset": "none"}).world == replace(covey.make(env.task.name).world, ray_bias=0.01)
    layers = {"world.preset": "testbed", "world.ray_bias": 0.01}, {"world.preset": "mild"}
    world = resolve(Registry(), "navigation", None, *layers).world
    assert (world.ray_spurious, world.ray_bias, world.latency_ticks) == (0, 0.01, 3)


def test_stored_values_outlast_their_preset():
    stored = replace(TESTBED, ray_spurious=0.1, latency_ticks=0)
    assert covey.make("navigation", world=asdict(stored)).world == stored


def test_particles_refuse_it():
    with pytest.raises(covey.CoveyError, match=r"particles.*world\.ray_spurious"):
        covey.make("firefighting", world={"preset": "testbed"})


@pytest.mark.slow
def test_the_policy_that_was_trained_for_it_beats_the_one_that_was_not():
    assert covey.load("cluttered-navigation-testbed").env.world.preset == "testbed"
    first, second = (
        covey.evaluate(name, episodes=250, settings={"world.preset": "testbed"}).metrics["success"].mean
        for name in ("cluttered-navigation", "cluttered-navigation-testbed")
    )
    assert first < 0.7 and second > 0.8
