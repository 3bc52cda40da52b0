from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covey
from covey.sim.control.tick import ControlLoop
from covey.sim.disturbances import DisturbanceState
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.presets import DISTURBANCES
from covey.sim.robots import ROBOTARIUM_ROBOT as ROBOT
from covey.sim.world import World

KEYS = jax.random.split(jax.random.key(0), 2000)
ALL = {"action_noise": 0.1, "pose_noise": 0.01, "latency_ticks": 3, "wheel_error": 0.2}


def motion(command, **world):
    """The (v, w) of each tick of one robot that is told `command`, in many episodes."""
    world = World(barrier="none", actions="velocity", compensate=False, **world)

    def one(key):
        sample = DisturbanceState.draw(world, key, jnp.zeros((1, 3))).sample(
            jax.random.key_data(key)[0], jax.random.fold_in(key, 9)
        )
        return drive(
            ControlLoop(world), jnp.zeros((1, 3)), jnp.array([command]), 8, True, conditions=Conditions(sample)
        ).path[:, 0]

    path = np.pad(np.asarray(jax.jit(jax.vmap(one))(KEYS), float), [(0, 0), (1, 0), (0, 0)])
    steps = np.diff(path, axis=1) / 0.033
    return ((steps[..., 0] + 1j * steps[..., 1]) / np.exp(1j * path[:, :-1, 2])).real, steps[..., 2]


def test_action_noise_is_one_draw_a_time_step_on_both_parts_before_the_wheel_limit(kernel):
    speed, turn = motion((0.0, 0.0), action_noise=0.1, kernel=kernel)
    assert_allclose(speed, speed[:, :1] * np.ones(8), atol=1e-5)
    assert np.abs(speed).max() == pytest.approx(0.2, abs=1e-5)
    assert np.median(np.abs([speed, turn]), axis=(1, 2)) == pytest.approx([0.0674, 0.0674], abs=0.007)


def test_each_wheel_keeps_a_gain_of_its_own():
    speed, turn = motion((0.1, 0.0), wheel_error=0.2)
    gains = np.array([speed - 0.055 * turn, speed + 0.055 * turn]) / 0.1
    assert_allclose(gains, gains[..., :1] * np.ones(8), atol=1e-4)
    assert (gains.min(), gains.max()) == pytest.approx((0.8, 1.2), abs=0.003)
    assert abs(np.corrcoef(gains[..., 0])[0, 1]) < 0.07


def test_latency_delays_commands_across_time_steps(kernel):
    def places(**world):
        env = covey.make(
            "navigation", robots=1, world={"actions": "velocity", "kernel": kernel, "compensate": False, **world}
        )
        state = env.placed(env.reset(KEYS[0])[0], jnp.zeros((1, 3)))
        return jax.lax.scan(env.step, state, jnp.array([[[0.495, 0]], [[0, 0]]]))[1].observation[:, 0, 0]

    assert_allclose(places(latency_ticks=4), [26 * 0.0033, 30 * 0.0033], atol=1e-6)


def test_pose_noise_reaches_the_observation_and_not_the_rules():
    env = covey.make("navigation", robots=1, world={"pose_noise": 0.01})
    state, step = jax.vmap(env.step)(jax.vmap(env.reset)(KEYS)[0], np.zeros((len(KEYS), 1), int))
    error = np.angle(np.exp(1j * (step.observation[..., :3] - state.now.poses)))
    assert_allclose(error.std(axis=(0, 1)), [0.01, 0.01, 0.01 / 0.11], rtol=0.06)
    assert_allclose(step.reward, -np.linalg.norm(state.now.state.goals - state.now.positions, axis=-1), atol=1e-6)


def test_pose_errors_are_normal_and_independent_across_ticks_robots_coordinates_and_neighbouring_seeds():
    state = DisturbanceState.draw(World(pose_noise=0.01), KEYS[0], jnp.zeros((3, 3)))
    draw = jax.vmap(lambda seed: jax.vmap(partial(state.sample(seed).pose_errors, ROBOT))(jnp.arange(4)))
    errors = np.asarray(draw(jnp.arange(40_000, dtype=jnp.uint32)) / np.array([0.01, 0.01, 0.01 / 0.11]))
    assert stats.kstest(errors.ravel(), "norm").statistic < 0.003
    assert errors.std() == pytest.approx(1, abs=0.002)
    assert np.mean(np.abs(errors) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    columns = errors.reshape(20_000, -1)
    for moment in (columns, columns**2):
        assert_allclose(np.corrcoef(moment.T), np.eye(72), atol=0.035)


def test_a_disturbance_is_fixed_or_drawn_for_an_episode():
    fixed, drawn = (
        jax.vmap(lambda key, drawn=drawn: DisturbanceState.draw(World(**ALL, drawn=drawn), key, jnp.zeros((50, 3))))(
            KEYS
        )
        for drawn in (("pose_noise",), DISTURBANCES)
    )
    assert (set(fixed.action_noise.tolist()), set(fixed.latency.tolist())) == ({np.float32(0.1)}, {3})
    assert_array_equal(fixed.pose_noise, drawn.pose_noise)
    sizes = [drawn.action_noise / 0.1, drawn.pose_noise / 0.01, np.abs(drawn.gains - 1).max(axis=(1, 2)) / 0.2]
    assert_allclose(np.quantile(sizes, [0, 0.5, 1], axis=1).T, [[0, 0.5, 1]] * 3, atol=0.04)
    assert_allclose(np.bincount(drawn.latency) / len(KEYS), [0.25] * 4, atol=0.03)
