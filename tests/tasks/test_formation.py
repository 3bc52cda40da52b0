from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import at, put, started, starts

import covey
from covey.tasks import steering
from covey.tasks.builtin.formation import next_goal
from covey.tasks.declarations import Benchmark

WEDGE = np.array([(0, 0.264), (-0.22, 0.044), (0.22, 0.044), (-0.44, -0.176), (0.44, -0.176)])
BROKEN = WEDGE + np.array([(0, 0), (0, 0), (0, 0), (0, 0.15), (0, -0.15)])  # with the same centroid
PILLARS = [(-1.4, 0.9), (1.4, 0.8), (1.4, -0.9), (-1.3, -0.9)]
STAY = jnp.zeros(5, int)


def staged(goal=(1, 0), **options):
    """The team's centroid was last at the origin."""
    return started("formation", {"goal": goal, "to_go": np.hypot(*goal), "pillars": PILLARS}, **options)


@pytest.mark.parametrize(
    ("shape", "x", "carried", "shared"),
    [(WEDGE, 0.075, 0.075, 1), (BROKEN, 0.075, 0, 0.5), (WEDGE, -0.075, -0.075, -1), (BROKEN, -0.075, -0.075, -1)],
)
def test_progress_counts_only_in_formation_and_lost_ground_always_does(shape, x, carried, shared):
    _, step = put(*staged(), shape + np.array([x, 0]), STAY)
    assert_allclose(step.metrics["carried"], carried, atol=1e-6)
    assert step.metrics["formed"] == (shape is WEDGE)
    assert_allclose(step.reward, shared - np.array([0, 0, 0, 0.5, 0.5]) * (shape is BROKEN), atol=1e-5)


def test_the_tolerance_is_an_option():
    assert put(*staged(tolerance=0.16), BROKEN, STAY)[1].metrics["formed"] == 1


@pytest.mark.parametrize(("shape", "x", "goals"), [(WEDGE, 0.89, 1), (WEDGE, 0.87, 0), (BROKEN, 1, 0)])
def test_a_goal_is_reached_in_formation_and_then_moves_away(shape, x, goals):
    env, state = staged()
    state, step = put(env, state, shape + np.array([x, 0]), STAY)
    assert step.metrics["goals"] == goals
    assert (np.linalg.norm(state.now.state.goal - np.array([x, 0])) >= 0.8) == bool(goals)
    again = put(env, state, shape + np.array([x, 0]), STAY)[1]
    assert_allclose(again.metrics["carried"], step.metrics["carried"], atol=1e-6)


def test_the_next_goal_is_any_far_site_or_else_the_furthest():
    keys, draw = jax.random.split(jax.random.key(0), 64), jax.vmap(partial(next_goal, size=1.0), (0, None, None))
    sites = jnp.array([(0.25, 0), (0.75, 0), (1, 0), (2, 0)])
    assert set(draw(keys, sites, jnp.zeros(2))[:, 0].tolist()) == {1, 2}
    assert set(draw(keys, sites[:2], jnp.zeros(2))[:, 0].tolist()) == {0.75}


@pytest.mark.parametrize("informed", [1, 3])
def test_only_the_informed_observe_the_goal(informed):
    here, there = (put(*staged(goal, informed=informed), WEDGE, STAY)[1].observation for goal in [(1, 0), (-1, 0.3)])
    assert (here != there).any(axis=1).tolist() == [robot < informed for robot in range(5)]


def test_a_robot_observes_the_nearest_pillars_and_the_team_mates_in_range():
    env, state = staged()
    positions = WEDGE + np.array([(0.05, 0), *[(0, 0)] * 4])
    seen = env.layout.split(put(env, state._replace(inbox=None), positions, STAY)[1].observation)
    assert (seen["links"][[0, 3], :, 0] == 0).tolist() == [[True, True, False, False], [False, False, True, False]]
    assert_allclose(seen["slots"][0], [(-0.05, 0), (-0.05, 0), (0, 0), (0, 0)], atol=1e-6)
    assert_allclose(seen["slots"][1, 3], (0.05, 0), atol=1e-6)
    assert_allclose(seen["pillars"][3], [PILLARS[3], PILLARS[0]])


@pytest.mark.parametrize(
    ("lead", "moves"),
    [
        (0, [steering.RIGHT, 0, 0, 0, 0]),  # only the leader feels the goal
        (0.1, [steering.RIGHT] * 3 + [0, 0]),  # the tails do not hear it move
        (0.9, [steering.RIGHT, 0, 0, 0, 0]),  # nobody does
    ],
)
def test_the_expert_uses_only_neighbours_in_range(lead, moves):
    env, state = staged(goal=(1.2, 0))
    assert env.task.expert(at(state, WEDGE + np.array([(lead, 0), *[(0, 0)] * 4])).now).tolist() == moves


@pytest.mark.slow
def test_a_team_starts_in_formation_with_room_at_its_goal():
    now = starts("formation")
    centroid = now.positions.mean(axis=1)
    assert_allclose(now.positions - centroid[:, None], np.broadcast_to(WEDGE, (2000, 5, 2)), atol=1e-5)
    assert_allclose(now.state.to_go, np.linalg.norm(now.state.goal - centroid, axis=1), atol=1e-5)
    slots = now.state.goal[:, None] + WEDGE
    assert np.linalg.norm(slots[:, :, None] - now.state.pillars[:, None], axis=-1).min() > 0.12


@pytest.mark.slow
def test_the_expert_travels_safely_and_stays_under_the_bound():
    task, played = covey.make("formation").task, covey.evaluate("formation", episodes=32, expert=True)
    bound = Benchmark.of(task).upper_bound
    assert bound and bound(task) == pytest.approx(11.88)
    assert 2.5 < played.metrics["carried"].mean < bound(task)
    assert not any(played.violations.values())


@pytest.mark.parametrize(("option", "value"), [("robots", 4), ("pillars", 0), ("informed", 6), ("tolerance", 0)])
def test_bad_options_are_refused(option, value):
    with pytest.raises(covey.CoveyError, match=option):
        covey.make("formation", **{option: value})
