"""The controller's estimate and prediction, against the true poses that it never sees."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from covey.sim.control.tick import ControlLoop
from covey.sim.disturbances import DisturbanceState
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.world import World

START = np.float32([[-0.5, 0, 1], [0.5, 0.3, -2]])
GOALS = np.float32([[-0.8, 0.4], [0.7, -0.2]])


def driven(world, poses=START, goals=GOALS, ticks=60, count=1, **drawn):
    def episode(key):
        sample = DisturbanceState.draw(world, key, poses).sample(jax.random.key_data(key)[0], key)
        return drive(ControlLoop(world), poses, goals, ticks, True, conditions=Conditions(sample._replace(**drawn)))

    return jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), count))


@pytest.mark.grid
def test_latency_only_delays_the_undisturbed_path(kernel):
    prompt, late = (
        drive(ControlLoop(World(kernel=kernel)), START, GOALS, 60, True),
        driven(World(latency_ticks=9, kernel=kernel)),
    )
    assert_allclose(late.path[0, 9:], prompt.path[:-9], atol=2e-5)
    assert_allclose(late.estimate.predicted[0], prompt.poses, atol=2e-5)


@pytest.mark.slow
def test_the_estimate_has_less_error_than_a_measurement():
    motion = driven(World(pose_noise=0.01), count=200)
    assert np.std((motion.estimate.poses - motion.poses)[..., :2]) < 0.3 * 0.01


@pytest.mark.slow
def test_a_steady_drift_is_found_and_cancelled():
    drift = jnp.array([[0.05, 0.1], [-0.08, 0.0]])
    ends = [
        driven(World(action_noise=0.03, compensate=compensate), goals=START[:, :2], ticks=240, action_noise=drift)
        for compensate in (True, False)
    ]
    assert_allclose(ends[0].estimate.drift[0], drift, atol=1e-3)
    errors = [np.abs(end.poses[0, :, :2] - START[:, :2]).max() for end in ends]
    assert errors[0] < 0.002 and errors[1] > 0.04


@pytest.mark.slow
@pytest.mark.parametrize("barrier", ["robust", "standard"])
def test_a_robot_is_pushed_back_from_a_wall_and_a_neighbour(barrier):
    poses = np.float32([[1.595, 0, 0.3], [0, 0, 0], [0.19, 0, np.pi]])
    world = World(barrier=barrier, actions="velocity").at("moderate")
    end = driven(world, poses, np.zeros((3, 2), np.float32), action_noise=jnp.zeros((3, 2))).poses[0]
    assert end[0, 0] < 1.55 and np.linalg.norm(end[1, :2] - end[2, :2]) > 0.25


def test_a_drawn_latency_stays_hidden():
    world = World(latency_ticks=8, drawn=("latency_ticks",))
    states = jax.vmap(lambda key: DisturbanceState.draw(world, key, START))(jax.random.split(jax.random.key(0), 30))
    assert len(np.unique(states.latency)) > 5 and (states.estimate.latency == 4).all()
