import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import COARSE, assert_uniform_on_distinct_sites, at, put, started, starts

import covey
from covey.evaluation.episodes import record


def flee(prey, predators):
    """The rule in plain Python, apart from the task's arrays."""
    best, most = None, -1
    for eighth, length in itertools.product(range(8), (0.05, 0.4 / 3, 0.65 / 3, 0.3)):
        x, y = prey[0] + length * math.cos(eighth * math.pi / 4), prey[1] + length * math.sin(eighth * math.pi / 4)
        landing = min(max(x, -1.5), 1.5), min(max(y, -0.9), 0.9)
        if (room := min(math.dist(landing, predator) for predator in predators)) > most + 1e-6:
            best, most = landing, room
    return best


def test_all_four_start_on_distinct_coarse_sites_and_the_prey_has_a_random_heading():
    now = starts("predator-prey")
    assert_uniform_on_distinct_sites(np.hstack([now.poses, now.state.prey[:, None]])[..., :2], *COARSE)
    assert now.state.prey[:, 2].std() == pytest.approx(np.pi / np.sqrt(3), abs=0.06)


@pytest.mark.parametrize(
    ("prey", "predators", "landing"),
    [
        ((0, 0), [(-0.5, 0), (-1, 0), (-1.5, 0)], (0.3, 0)),
        ((0, 0), [(-0.5, 0), (0.5, 0), (1.5, 0)], (0, 0.3)),  # a tie goes to the earlier direction
        ((1.5, 0.9), [(0, 0), (0, 0.5), (1, 0)], (1.5, 0.9)),  # it stays only by clipping
        ((0, 0), [(0.02, 0), (-0.2, 0.2), (-0.2, -0.2)], (0.2121, 0.2121)),  # past a predator
    ],
)
def test_the_prey_flees_from_where_the_predators_were(prey, predators, landing):
    env, state = started("predator-prey", {"prey": (*prey, 1)})
    assert_allclose(flee(prey, predators), landing, atol=1e-4)
    _, step = put(env, at(state, predators), [landing, landing, (0, -0.9)])
    assert_allclose(step.observation[2, 9:], (*landing, 0), atol=1e-4)
    assert (step.reward.tolist(), step.metrics["tags"]) == ([10] * 3, 1)  # one tag, for two predators


def test_the_shipped_policy_s_tags_are_the_plain_rule_s():
    states = record(covey.load("predator-prey"), 0).states
    poses, prey = np.array(states.state.now.poses)[..., :2], np.array(states.state.now.state.prey)[:, :2]
    assert_allclose(prey[1:], [flee(*before) for before in zip(prey[:-1], poses[:-1], strict=True)], atol=1e-5)
    tags = np.linalg.norm(poses[1:] - prey[1:, None], axis=-1).min(axis=1) < 0.2
    assert 0 < tags.sum() == states.step.metrics["tags"][-1] == states.episode_return[-1] / 10
