import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import started, waypoints

import covey
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.config.settings import adjust
from covey.sweeps.grid import plan

PAIR = [[0.1, 0.4], [0.3, 0.2]]


def shares_left(task, **options):
    """The share left of the capability that wears, in each time step's observation: [episodes, steps, robots]."""
    env = covey.make(task, **options)

    def episode(key):
        def decide(state, _):
            state, step = env.apply_rules(state, jnp.zeros(4, int), state.now.poses, state.safety)
            return state, step.observation[:, -8:-6]

        state, _ = env.reset(key)
        seen, whole = jax.lax.scan(decide, state, length=env.horizon)[1], state.now.capabilities
        return jnp.where(whole > 0, seen / whole, 1)

    shares = jax.vmap(episode)(jax.random.split(jax.random.key(0), 200))
    assert task == "predator-capture-prey" or (shares[..., 0] == 1).all()  # capacity does not wear
    return np.array(shares.min(axis=-1))


@pytest.mark.parametrize(
    ("task", "after", "left"), [("material-transport-cash", 35, 0.49), ("predator-capture-prey", 40, 0.92)]
)
@pytest.mark.slow
def test_failure_and_drain_follow_the_published_protocols(task, after, left):
    failed = shares_left(task, wear="failure")
    assert (failed[:, :after] == 1).all()
    assert (np.sort(failed[:, after:]) == (0.25, 1, 1, 1)).all()
    assert np.bincount(failed[:, -1].argmin(axis=1)).min() > 30
    drained = shares_left(task, wear="drain")
    assert (drained[:, 0] == 1).all()
    assert_allclose(drained[:, -1], left, atol=0.006)


def test_where_robots_have_only_a_class_their_stride_wears():
    env, state = started("warehouse", wear="drain", drain=0.5)
    state, step = env.step(state, [0] * 4)
    assert_allclose(waypoints(env, state.now, np.full(4, 3)) - state.now.positions, [(0.1, 0)] * 4, atol=1e-6)
    assert step.observation[0, -2:].tolist() == [1, 0]


def test_given_teams_play_and_are_repeated_to_fill_a_larger_one():
    env = adjust(covey.make("mining", team="unseen"), {"task.teams": [PAIR, PAIR[::-1]]})
    drawn = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 50))[0].now.capabilities
    assert_allclose(np.unique(drawn, axis=0), np.repeat([PAIR, PAIR[::-1]], 2, axis=1))
    assert env.layout == covey.make("mining").layout


def test_in_a_sweep_a_list_of_teams_is_one_value_and_a_list_of_those_is_an_axis(tmp_path):
    task = f"task = {{ name = 'mining', teams = {[[PAIR], [PAIR[::-1]]]} }}\n"
    (file := tmp_path / "grid.toml").write_text(task + "run.trials = ['task.wear=drain', 'task.robots=8']")
    first, second = plan(REGISTRY, file)
    assert first.name != second.name and "(" not in first.name
    assert first.settings.run.trials == ("task.wear=drain", "task.robots=8")
    file.write_text(first.settings.as_toml())
    assert [run.settings for run in plan(REGISTRY, file)] == [resolve(REGISTRY, "mining", file)] == [first.settings]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("mining", {"teams": PAIR}, "a list of up to 1,000 teams, each a list of robots"),
        ("mining", {"teams": [[[0.1, -1]]]}, "numbers from 0 to 1,000"),
        ("mining", {"teams": [[[0.1, True]]]}, "numbers from 0 to 1,000"),
        ("mining", {"teams": [PAIR, PAIR[:1]]}, "same number of robots"),
        ("mining", {"teams": [[]]}, "at least one"),
        ("mining", {"teams": [[[1, 2, 3]]]}, "has 2 capabilities"),
        ("firefighting", {"teams": [PAIR]}, "teams of 2, so task.robots must be a multiple"),
        ("warehouse", {"teams": [PAIR]}, "has a class"),
        ("warehouse", {"team": "unseen"}, "no unseen teams"),
    ],
)
def test_teams_that_cannot_play_are_refused(task, options, message):
    with pytest.raises(covey.CoveyError, match=message):
        covey.make(task, **options)
