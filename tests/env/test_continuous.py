import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covey
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.nets.distributions import Gaussian, SquashedGaussian

KEY = jax.random.key(0)


@pytest.mark.parametrize("name", ["rware", "predator-capture-prey", "firefighting"])
@pytest.mark.grid
def test_an_offset_along_an_axis_is_that_move(name):
    discrete, offset = covey.make(name, horizon=40), covey.make(name, horizon=40, world={"actions": "offset"})

    def play(env, scale):
        def decide(state, _):
            return env.step(state, scale * env.expert_actions(state.now))

        return jax.jit(lambda: jax.lax.scan(decide, env.reset(KEY)[0], length=40)[1])()

    moves, offsets = play(discrete, 1), play(offset, 3)  # a longer one is cut to a move
    assert_allclose(offsets.observation, moves.observation, atol=1e-4)
    assert_allclose(offsets.reward, moves.reward, atol=1e-4)


def test_velocities_are_shares_of_a_stride_and_a_quarter_turn_and_keep_to_the_waypoint_box():
    env = covey.make("navigation", world={"actions": "velocity"})
    state = env.placed(env.reset(KEY)[0], jnp.array([(0, 0, 0), (-1, 0, 0), (1.45, 0.5, 0)]))
    poses = env.step(state, [(-0.5, 0), (0, 0.5), (1, 0)])[0].now.poses
    assert_allclose(poses, [(-0.1, 0, 0), (-1, 0, np.pi / 4), (1.5, 0.5, 0)], atol=1e-4)


def test_the_filter_holds_against_velocities_and_the_expert_still_arrives():
    env = covey.make("navigation", robots=12, world={"actions": "velocity"})
    actions = np.repeat(np.random.default_rng(0).uniform(-2, 2, (10, 32, 12, 2)), 8, axis=0)
    last = jax.lax.scan(jax.vmap(env.step), jax.vmap(env.reset)(jax.random.split(KEY, 32))[0], actions)[0]
    assert last.safety.too_close.sum() == last.safety.outside.sum() == 0
    assert (
        covey.evaluate("navigation", expert=True, settings={"world.actions": "velocity"}).metrics["arrived"].mean > 0.8
    )


def test_the_gaussian_s_chances_and_entropy():
    distribution, scores = Gaussian(), np.array([0.3, -2.0, 0.0, -1.0])
    draws = np.asarray(distribution.sample(scores, distribution.noise(KEY, (100_000, 2))))
    fitted = stats.norm(draws.mean(axis=0), draws.std(axis=0))
    assert_allclose(distribution.log_prob(scores, draws[:5]), fitted.logpdf(draws[:5]).sum(axis=1), atol=0.03)
    assert distribution.entropy(scores) == pytest.approx(fitted.entropy().sum(), abs=0.01)
    assert_allclose(distribution.mode(scores), [draws[:, 0].mean(), -1], atol=0.01)


@pytest.mark.parametrize("scores", [(0.3, -1.0, 0.0, -1.0), (0.0, 2.0, 9.0, 9.0)])
def test_the_squashed_gaussian_s_density_integrates_to_its_entropy_and_its_samples(scores):
    distribution, scores = SquashedGaussian(), jnp.array(scores)
    edges = np.tanh(np.linspace(-6.5, 6.5, 401))  # the cells are narrow where the density is steep
    cells = np.stack(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * 2), axis=-1)
    log_density = np.asarray(distribution.log_prob(scores, cells))
    chances = np.exp(log_density) * np.outer(np.diff(edges), np.diff(edges))
    assert chances.sum() == pytest.approx(1, abs=2e-3)
    assert distribution.entropy(scores) == pytest.approx(-(chances * log_density).sum(), abs=5e-3)
    draws = np.asarray(distribution.sample(scores, distribution.noise(KEY, (100_000, 2))))
    assert_allclose(draws.mean(axis=0), np.tensordot(chances, cells, 2), atol=0.01)
    assert_allclose(distribution.mode(scores), np.median(draws, axis=0), atol=0.015)
    assert np.isfinite(distribution.log_prob(scores, jnp.array([1.0, -1.0])))  # an expert's action


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("navigation", {"algo.name": "pqn"}, "pqn needs discrete actions.*Use ippo, mappo or masac"),
        ("navigation", {"algo.name": "qmix"}, "qmix needs discrete actions"),
        ("navigation", {"algo.name": "dagger"}, "dagger needs discrete actions"),
        ("navigation", {"run.diversity": True}, "Remove run.diversity or world.actions"),
        ("navigation", {"run.trials": ["world.actions=discrete"]}, "world.actions is offset, not discrete"),
        ("mining", {"world.actions": "velocity"}, "particles.*Remove world.actions"),
    ],
)
def test_what_needs_moves_is_refused(task, settings, message):
    with pytest.raises(covey.CoveyError, match=message):
        resolve(REGISTRY, task, None, {"world.actions": "offset"} | settings)
