import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import FINE, assert_uniform_on_distinct_sites, put, started, starts

import covey


def test_robots_and_resources_share_the_fine_lattice_and_only_the_order_of_levels_is_random():
    now = starts("foraging")
    assert_uniform_on_distinct_sites(np.concatenate([now.poses[..., :2], now.state.places], axis=1), *FINE)
    orders, counts = np.unique(now.state.levels, axis=0, return_counts=True)
    assert orders.tolist() == [[5, 6], [6, 5]]
    assert counts[0] / counts.sum() == pytest.approx(0.5, abs=0.04)


def test_a_resource_goes_once_when_the_levels_in_reach_add_up():
    env, state = started("foraging", {"places": [(-1, 0), (1, 0)], "levels": (6, 5)})
    six, five = (-1, 0.29), (1, -0.29)
    story = [
        ([five, six, six], 0, (6, 5)),
        ([five, (1, 0.31), five], 0, (6, 5)),
        ([six, five, five], 5, (6, -1)),
        ([five, five, five], 0, (6, -1)),
        ([six, six, six], 6, (-1, -1)),
    ]
    for positions, reward, levels in story:
        state, step = put(env, state, positions)
        assert step.reward.tolist() == [reward] * 3
        assert_allclose(step.observation[1, 9:], [-1, 0, levels[0], 1, 0, levels[1], 2, 3, 1])
        assert step.metrics["foraged"] == levels.count(-1)


def test_the_largest_team_can_still_gather_round_a_resource():
    most = {"task.robots": 4}
    assert sorted(started("foraging", robots=4)[1].now.state.levels.tolist()) == [9, 10]
    assert covey.evaluate("foraging", episodes=50, settings=most, expert=True).metrics["foraged"].mean > 1
