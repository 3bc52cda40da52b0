"""The published rules that all tasks share, and those of Warehouse and Navigation."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import COARSE, FINE, STAY, assert_uniform_on_distinct_sites, put, started, starts, waypoints


def test_waypoints_are_a_step_along_an_axis_inside_the_box():
    env, state = started("warehouse", robots=6)
    now = state.now._replace(poses=jnp.zeros((6, 3)).at[5].set(jnp.array([1.4, 0.95, 1])))
    expected = [(0, 0), (0, 0.2), (0, -0.2), (0.2, 0), (-0.2, 0), (1.5, 0.9)]
    assert_allclose(waypoints(env, now, jnp.array([0, 1, 2, 3, 4, 3])), expected, atol=1e-6)


def test_warehouse_starts_empty_on_the_fine_lattice():
    now = starts("warehouse")
    assert_uniform_on_distinct_sites(now.poses[..., :2], *FINE)
    assert_allclose(np.quantile(now.poses[..., 2], [0, 0.25, 0.5, 1]), np.pi * np.array([-1, -0.5, 0, 1]), atol=0.12)
    assert not now.state.loaded.any()


@pytest.mark.parametrize(
    ("visibility", "appended"), [("hidden", []), ("own", [1, 0]), ("full", [1, 0, 0, 1, 0, 1, 1, 0])]
)
def test_warehouse_observes_poses_in_cyclic_order_then_classes(visibility, appended):
    env, state = started("warehouse", visibility=visibility)
    _, step = env.apply_rules(state, STAY, jnp.arange(12.0).reshape(4, 3), state.safety)
    assert step.observation[1].tolist() == [*range(3, 12), 0, 1, 2, *appended]


def test_warehouse_loads_and_delivers_in_each_class_s_own_zones():
    env, state = started("warehouse")
    low_right, high_right, low_left, high_left = (1.2, -0.5), (1.2, 0.5), (-1.2, -0.5), (-1.2, 0.5)
    story = [
        ([high_left, high_left, low_left, low_left], 0, 0),  # nothing to deliver
        ([high_right, (1.1, -0.5), low_right, (1.2, 0)], 0, 0),  # the other class's zone, or on an edge
        ([low_right, (0, 0), high_right, high_right], 3, 0),
        ([low_right, (0, 0), high_right, high_right], 0, 0),  # one load at a time
        ([low_left, (0, 0), high_left, (-1.1, -0.5)], 0, 0),
        ([high_left, low_right, low_left, (0, 0)], 3 + 1 + 3, 2),
        ([low_right, high_left, low_left, low_left], 1 + 3 + 3, 4),
    ]
    for positions, reward, deliveries in story:
        state, step = put(env, state, positions)
        assert (step.reward.tolist(), step.metrics["deliveries"]) == ([reward] * 4, deliveries)


def test_navigation_puts_robots_and_goals_on_distinct_coarse_sites():
    now = starts("navigation")
    places = np.concatenate([now.poses[..., :2], now.state.goals], axis=1)
    assert_uniform_on_distinct_sites(places, *COARSE)
    assert np.linalg.norm(places[:, :3] - places[:, 3:], axis=-1).mean() == pytest.approx(1.09, abs=0.02)


def test_navigation_rewards_each_robot_and_succeeds_only_while_all_are_home():
    env, state = started("navigation")
    goals = np.asarray(state.now.state.goals)
    state, step = put(env, state, goals + np.array([(0.3, -0.4), (0, 0.09), (0, 0)]))
    assert_allclose(step.reward, [-0.5, -0.09, 0], atol=1e-6)
    assert_allclose(step.observation[0], [goals[0, 0] + 0.3, goals[0, 1] - 0.4, 0, -0.3, 0.4], atol=1e-6)
    assert step.metrics == {"success": 0, "arrived": pytest.approx(2 / 3), "makespan": 1}
    state, step = put(env, state, goals + 0.07)
    assert (step.metrics["success"], step.terminated) == (1, False)
    assert put(env, state, goals + 0.071)[1].metrics["success"] == 0
