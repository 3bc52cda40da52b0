"""A team with absent robots plays as a smaller team does, and nothing about the absent ones matters."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import untrained

import covey
from covey.env import team
from covey.tasks.fields import MISSING

ROBOTS, KEY = 5, jax.random.key(0)
ACTIVE = np.array([True, False, True, True, False])
# The three active robots face one spot, so the filter has work to do. The absent ones would be in their way.
POSES = np.array([(-0.2, 0, 0), (0, 0, 0), (0.2, 0.02, 3.1), (0, 0.25, -1.5), (-0.2, 0.05, 1)], np.float32)
GOALS = np.array([(0.5, 0), (0, 0), (0.2, 0.05), (0, -0.5), (1, 1)], np.float32)


def ranged(**options):
    return replace(covey.make("crowd", robots=ROBOTS, **options), least_robots=2)


def begun(env, poses, goals, active=None):
    state = env.reset(KEY)[0]
    now = state.now._replace(state=state.now.state._replace(goals=jnp.asarray(goals)), active=active)
    return env.placed(state._replace(now=now), jnp.asarray(poses))


@jax.jit
def played(env, state, actions):
    return jax.lax.scan(env.step, state, actions)


def actions_of(env):
    return env.action_space.sample(np.random.default_rng(0), 6) / 4 + np.float32([0.75, 0])


def test_every_size_and_every_robot_is_as_likely():
    active = jax.vmap(ranged().reset)(jax.random.split(KEY, 4000))[0].now.active
    assert_allclose(np.bincount(active.sum(axis=1)) / 4000, [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.025)
    assert_allclose(active.mean(axis=0), 3.5 / ROBOTS, atol=0.025)


@pytest.mark.parametrize(
    "world", [{"kernel": "jax"}, {}, {"barrier": "robust"}, {"latency_ticks": 4}, {"radio_range": 0.35}], ids=str
)
@pytest.mark.slow
def test_the_active_robots_play_as_a_team_of_their_size(world):
    world = world | {"sweeps": 64}  # the order of the solver's pairs depends on the team's size
    large, small = ranged(world=world), covey.make("crowd", robots=3, world=world)
    actions = actions_of(large)
    end, steps = played(large, begun(large, POSES, GOALS, jnp.asarray(ACTIVE)), actions)
    expected_end, expected = played(small, begun(small, POSES[ACTIVE], GOALS[ACTIVE]), actions[:, ACTIVE])
    assert_allclose(end.now.poses[ACTIVE], expected_end.now.poses, atol=2e-3)
    assert_allclose(steps.reward[:, ACTIVE], expected.reward, atol=2e-2)
    assert_array_equal(steps.reward[:, ~ACTIVE], 0)
    jax.tree.map(assert_allclose, (steps.metrics, steps.safety), (expected.metrics, expected.safety))

    policy = untrained(small, name="graph", neighbours=2)
    masked, whole = (
        jax.jit(each.forward)(each.start(), seen.observation[-1]).embedding
        for each, seen in [(policy.on(large), steps), (policy, expected)]
    )
    assert_allclose(masked[ACTIVE], whole, atol=2e-2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sensors": ["ranges", "encoders"], "visibility": "full", "world": {"preset": "moderate", "message_delay": 1}},
    ],
)
@pytest.mark.grid
def test_an_absent_robot_s_goal_and_actions_change_nothing(options):
    env, absent = ranged(**options), ~ACTIVE[:, None]
    first, second = (
        played(env, begun(env, POSES, goals, jnp.asarray(ACTIVE)), actions)[1]
        for goals, actions in [
            (GOALS, actions_of(env)),
            (np.where(absent, POSES[:, :2], GOALS), np.where(absent, np.nan, actions_of(env))),
        ]
    )
    jax.tree.map(assert_array_equal, first, second)
    assert not any(counts.any() for counts in (*first.safety.violations.values(), first.safety.invalid_actions))
    assert_array_equal(first.observation[:, ~ACTIVE], 0)
    seen = env.layout.split(first.observation[-1, 0])
    assert_array_equal(seen["links"][:, 0] == MISSING, ~ACTIVE[1:])
    assert_array_equal(seen["mates"].any(axis=-1), ACTIVE[1:])


@pytest.mark.slow
def test_rays_pass_through_the_places_of_absent_robots():
    env = ranged(sensors=["ranges"], world={"ray_dropout": 0})
    ahead = [
        begun(env, POSES, GOALS, jnp.asarray(active)).readings["ranges"][0, 3] for active in (ACTIVE, ACTIVE | True)
    ]
    assert_allclose(ahead, [0.28, 0.095], atol=0.03)  # to the bodies of robots 2 and 1


@pytest.mark.slow
def test_the_robot_that_fails_is_an_active_one():
    env = ranged(wear="failure")
    now = begun(env, POSES, GOALS, jnp.asarray(ACTIVE)).now
    health = jax.vmap(lambda key: team.worn(env.task, now, env.horizon // 2, key).health)(jax.random.split(KEY, 50))
    assert_array_equal((health < 1).sum(axis=1), 1)
    assert_array_equal((health < 1).any(axis=0), ACTIVE)
