import numpy as np
from numpy.testing import assert_allclose
from staging import COARSE, FINE, assert_uniform_on_distinct_sites, put, started, starts

LANDMARKS = [(x, y, x + y) for x in (-1, 0, 1) for y in (-0.5, 0.5)]
AWAY = (9, 9)


def test_robots_and_landmarks_start_on_their_own_lattices_with_nothing_found():
    now = starts("discovery")
    assert_uniform_on_distinct_sites(now.poses[..., :2], (-0.4167, -0.1167, 0.1833), FINE[1])
    assert_uniform_on_distinct_sites(now.state.landmarks[..., :2], *COARSE)
    assert not now.state.sensed.any() and not now.state.tagged.any()


def test_a_landmark_is_seen_for_good_once_sensed_and_tagging_does_not_show():
    env, state = started("discovery", {"landmarks": LANDMARKS})
    state, _ = put(env, state, [(0.44, 0.5), AWAY, (1, 0.5), AWAY])
    _, step = put(env, state, [AWAY] * 4)
    capabilities = [0.45, 0, 0, 0.25, 0, 0.25, 0.45, 0]
    assert_allclose(step.observation[1, 12:], [*[-5] * 9, 0, 0.5, 0.5, *[-5] * 6, *capabilities])
    assert step.metrics == {"sensed": 1, "tagged": 1, "makespan": 2}


def test_rewards_keep_the_double_tag_and_the_misplaced_waiver():
    env, state = started("discovery", {"landmarks": LANDMARKS})
    a, b, c, d, e, f = np.array(LANDMARKS)[:, :2]
    story = [
        ([(-1, -0.96), AWAY, (-1, -0.75), AWAY], -0.05, 0),  # out of range, or on its edge
        ([a, a, AWAY, AWAY], 1 - 0.05, 0),  # sensed once, and a sensing robot cannot tag
        ([a, AWAY, b, b], 10 - 0.05, 1),  # unsensed, and tagged by two
        ([AWAY, AWAY, b, (-1, -0.26)], 5 - 0.05, 2),
        ([AWAY, AWAY, c, c], 10, 3),  # 2 x 2 + 2 = 6
        ([AWAY] * 4, 0, 3),  # 2 x 3 = 6
        ([d, e, d, e], 2 + 10 - 0.05, 5),
        ([AWAY, AWAY, f, AWAY], 5 - 0.05, 6),
        ([AWAY] * 4, -0.05, 6),
    ]
    for positions, reward, tagged in story:
        state, step = put(env, state, positions)
        assert_allclose(step.reward, reward, atol=1e-5)
        assert step.metrics["tagged"] == tagged
