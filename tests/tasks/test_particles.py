import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import put, started, starts

import covey

FIRES = {"fires": [(0.5, 0), (-0.5, 0)], "strengths": (0.25, 0.28)}
TEAM = [[(1, 0.3), (2, 0.2), (3, 0.1)]]
MINERS = [[(0.1, 0.4), (0.2, 0.3), (0.5, 0), (0.3, 0.2)]]
FIRST, SECOND, DROP_OFF, NOWHERE = (-0.5, 0.5), (0.5, 0.5), (0, -0.5), (0, 0)


@pytest.mark.parametrize(
    ("task", "team", "success", "episode_return", "makespan"),
    [
        ("firefighting", "train", 1, 79, None),
        ("firefighting", "unseen", 0.88, 60, None),
        ("mining", "train", 1, 66, 39.5),
        ("mining", "unseen", 1, 73, 27.6),
    ],
)
@pytest.mark.grid
def test_the_experts_have_their_check_values(task, team, success, episode_return, makespan):
    """The figures are rounded, from an independent simulation of 4,000 episodes, with returns summed over robots."""
    played, robots = (
        covey.evaluate(task, episodes=4000, expert=True, settings={"task.team": team}),
        3 + (task == "mining"),
    )
    for (mean, sem), expected, rounding in [
        (played.metrics["success"], success, 0.005),
        (np.multiply(played.episode_return, robots), episode_return, 0.5),
        *([(played.metrics["makespan"], makespan, 0.05)] if makespan else []),
    ]:
        assert mean == pytest.approx(expected, abs=rounding + 3 * np.sqrt(2) * sem)


def test_a_push_first_moves_a_particle_a_step_later_and_fifty_cover_1_84_times_its_acceleration():
    env, state = started("firefighting", teams=TEAM)
    seen = jax.lax.scan(env.step, state, jnp.tile(jnp.array([1, 2, 3]), (50, 1)))[1].observation
    assert not seen[0, :, :2].any()
    assert_allclose(seen[-1, :, :2], 1.84 * np.array([(-1, 0), (2, 0), (0, -3)]), atol=1e-4)
    assert_allclose(seen[-1, :, 6:8], 0.4 * np.array([(-1, 0), (2, 0), (0, -3)]), atol=1e-4)


def test_fires_start_apart_and_the_team_in_any_order():
    now = starts("firefighting")
    fires, strengths = now.state.fires, now.state.strengths
    assert (np.linalg.norm(fires[:, 0] - fires[:, 1], axis=1) > strengths.sum(axis=1)).all()
    assert_allclose([strengths.min(), strengths.max(), fires.min(), fires.max()], [0.2, 0.3, -1, 1], atol=0.01)
    orders, counts = np.unique(now.capabilities[..., 0], axis=0, return_counts=True)
    assert len(orders) == 6 and counts.min() > 270
    assert_allclose(now.capabilities[..., 1], 0.4 - now.capabilities[..., 0] / 10, atol=1e-6)


def test_firefighting_s_observation_reward_and_success():
    env, state = started("firefighting", FIRES, teams=TEAM)
    after, step = put(env, state, [(0.6, 0), (-0.5, 0.1), (-0.5, 0.3)])
    expected = [-0.5, 0.1, 0, 0.2, 1.1, -0.1, 0, 0, 1, -0.1, 0, -0.1, 0.25, 0.28, 2, 0.2, 3, 0.1, 1, 0.3]
    assert_allclose(step.observation[1], expected, atol=1e-6)
    assert_allclose(step.reward, 0.5 - 0.08 - 0.01 * np.array([0.1, 0.1, 0.3]), atol=1e-6)
    assert step.metrics == {"success": 0, "covered": 0.5, "makespan": 1}
    after, step = put(env, after, [(0.6, 0), (-0.5, 0.1), (-0.5, 0.2)])
    assert step.metrics == {"success": 1, "covered": 1, "makespan": 2}
    assert put(env, after, [NOWHERE] * 3)[1].metrics == {"success": 0, "covered": 0, "makespan": 2}


def test_mining_s_loads_deliveries_and_overshoot():
    env, state = started("mining", {"balances": (-0.25, -0.3)}, teams=MINERS)
    state, step = put(env, state, [FIRST, FIRST, SECOND, SECOND])
    assert_allclose(step.reward, [2.4, 2.4, -0.1, 2.4])  # robot 2 can carry none of the second material
    assert_allclose(step.observation[0, 8:20], [0, 0, 0, 0, 1, 0, 0.5, -1, -0.25, -0.3, 0.1, 0], atol=1e-6)
    state, step = put(env, state, [DROP_OFF, DROP_OFF, FIRST, FIRST])
    assert_allclose(step.reward, [9.9, 9.9, 2.4, -0.1])
    assert_allclose(step.observation[0, 16:18], (0.05, -0.3), atol=1e-6)
    state, step = put(env, state, [SECOND, NOWHERE, DROP_OFF, DROP_OFF])
    assert_allclose(step.reward, [2.4, -0.1, -0.1, 9.9])  # robot 2 is stuck with its load
    assert_allclose(step.observation[2, 16:20], (0, -0.1, 0.5, 0), atol=1e-6)
    _, step = put(env, state, [DROP_OFF, NOWHERE, DROP_OFF, NOWHERE])
    assert_allclose(step.reward, [10.2, 0.2, 0.2, 0.2])
    assert step.metrics == {"success": 1, "makespan": 4} and not step.terminated
