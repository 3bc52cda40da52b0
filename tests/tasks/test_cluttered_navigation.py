import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import at, put, started, waypoints

import covey

SCENE = {
    "goals": [(1.35, 0), (1.35, 0.4), (1.35, 0.8)],
    "centres": [(x, y) for x in (-0.7, 0, 0.7) for y in (-0.5, 0.5)],
    "half_sizes": [(0.1, 0.2)] * 6,
    "to_go": [0.3, 2, 2],
}


def test_a_robot_arrives_or_crashes_once_and_then_stays():
    env, state = started("cluttered-navigation", SCENE)
    places = np.array([(1.25, 0), (-0.85, 0.4), (-0.84, 0.74)])  # 0.05 from a side, and 0.057 from a corner
    state, step = put(env, state, places)
    assert_allclose(step.reward, [0.2 + 1, -0.2 - 1, 2 - np.hypot(2.19, 0.06)], atol=1e-6)
    assert_allclose([step.metrics["success"], step.metrics["crashed"]], [1 / 3, 1 / 3])
    assert_allclose(waypoints(env, state.now, np.full(3, 4)) - places, [(0, 0), (0, 0), (-0.2, 0)], atol=1e-6)
    state, step = put(env, state, [(0, 0.5), (1.35, 0.4), places[2]])
    assert_allclose(step.reward, 0, atol=1e-6)
    assert_allclose([step.metrics["success"], step.metrics["crashed"]], [1 / 3, 1 / 3])


@pytest.mark.slow
def test_boxes_show_only_through_the_rays():
    def sight(dropout, centres):
        env, state = started("cluttered-navigation", SCENE | {"centres": centres}, world={"ray_dropout": dropout})
        state = env.placed(state, at(state, [(-1.3, -0.5), (-1.3, 0), (-1.3, 0.9)]).now.poses)
        return env.report(state, 0.0, np.False_).observation

    assert_allclose(sight(0, SCENE["centres"])[0, 6 + 3], 0.44, rtol=0.1)
    assert_allclose(sight(1, SCENE["centres"]), sight(1, np.zeros((6, 2))))


@pytest.mark.slow
def test_the_shipped_policy_needs_its_rays():
    seeing, blind = (
        covey.evaluate("cluttered-navigation", episodes=250, settings=settings).metrics["success"].mean
        for settings in ({}, {"world.ray_dropout": 1})
    )
    assert seeing > 0.9 > 0.5 > blind
