import pickle

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from pettingzoo.test import parallel_api_test, parallel_seed_test

import covey
from covey.tasks import TASKS

NOISE = {"action_noise": 0.2, "pose_noise": 0.01, "latency_ticks": 2, "wheel_error": 0.1, "message_loss": 0.3}


def parallel_env(*arguments, **options):
    return covey.adapters.pettingzoo.parallel_env(*arguments, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", TASKS)
@pytest.mark.grid
def test_pettingzoo_s_own_tests(name):
    parallel_api_test(parallel_env(name), num_cycles=200)
    parallel_seed_test(lambda: parallel_env(name), num_cycles=200)


def episode(env, seed):
    record, rng = [env.reset(seed=seed)], np.random.default_rng(0)
    while env.agents:
        record.append(env.step({agent: rng.uniform(-1, 1, 2) for agent in env.agents}))
    return record


@pytest.mark.slow
def test_whole_noisy_episodes_follow_from_the_seed_and_so_do_those_after_them():
    env = parallel_env("warehouse", sensors=["ranges"], world=NOISE | {"actions": "offset"})
    first, following, copy = episode(env, 1), episode(env, None), pickle.loads(pickle.dumps(env))
    assert len(first) == 1 + 71
    assert_equal([episode(copy, 1), episode(copy, None)], [first, following])
    for other in (following, episode(env, 2)):
        assert not np.allclose(first[-1][0]["agent_0"], other[-1][0]["agent_0"])
    assert env.observation_space("agent_0").contains(first[-1][0]["agent_0"])


def test_a_shipped_policy_scores_through_it_and_its_ending_is_a_truncation():
    env, policy = parallel_env("warehouse"), covey.load("warehouse")
    (seen, _), memory, episode_return = env.reset(seed=0), policy.start(), 0
    while env.agents:
        assert_array_equal(env.state(), np.concatenate(list(seen.values())))
        memory, actions = policy.act(memory, np.stack(list(seen.values())))
        seen, rewards, terminated, truncated, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        episode_return += rewards["agent_0"]
    assert (set(terminated.values()), set(truncated.values())) == ({False}, {True})
    assert infos["agent_3"]["deliveries"] >= 3 and episode_return >= 4 * infos["agent_3"]["deliveries"]
    with pytest.raises(covey.CoveyError, match="Call reset"):
        env.step({})


@pytest.mark.parametrize("action", [5, -1, 1.5, [1, 2], None])
def test_an_action_outside_its_space_is_refused(action):
    env = parallel_env("warehouse")
    env.reset()
    actions = dict.fromkeys(env.agents[:-1], 0) | ({} if action is None else {"agent_3": action})
    with pytest.raises(covey.CoveyError, match=r"agent_3 needs an action in Discrete\(5\)"):
        env.step(actions)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_a_frame_shows_the_robot_where_it_is_and_a_window_shows_the_same():
    matplotlib.use("agg")
    env, window = (parallel_env("navigation", robots=1, render_mode=mode) for mode in ("rgb_array", "human"))
    for each in (env, window):
        each.reset(seed=0)
        x, y = each.step({"agent_0": 3})[0]["agent_0"][:2]
    frame = env.render()
    assert (frame.shape, frame.dtype) == ((550, 820, 3), np.uint8)
    column, row = round((x + 1.64) * 250), round((1.04 - y) * 250)
    assert (frame[row - 12 : row + 12, column - 12 : column + 12] == (0, 158, 115)).all(axis=-1).mean() > 0.4
    assert_array_equal(window._window.get_array(), frame)
    window.close()


def test_it_names_the_sides():
    make = covey.adapters.pettingzoo.parallel_env
    assert make("tag").sides == {"predators": ["agent_0", "agent_1"], "prey": ["agent_2"]}
    assert make("navigation").sides == {}
