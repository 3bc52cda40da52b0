"""What the trainer does for every algorithm: the optimiser, the target network, the warm-up and the roaming bonus."""

from dataclasses import dataclass, replace
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal
from support import FIRST_CONTEXT, quiz, small, untrained

import covey
from covey.algorithms import Algorithm, OnPolicy, Params
from covey.algorithms.exploration import RoamingBonus
from covey.algorithms.rollout import reset_envs
from covey.nets.networks import NetSettings
from covey.training.loop import Training
from covey.training.update import collect

NET = NetSettings(name="mlp", width=4, features="raw")
CURVATURE = np.array([1.0, 4.0])


@dataclass(frozen=True, kw_only=True)
class Bowl(Algorithm):
    """It descends a quadratic in two weights, with one gradient step in each update."""

    name: str = "bowl"
    envs: int = 1
    shards: int = 1
    rollout: int = 1
    learning_rate: float = 0.1

    def init(self, rng, policy):
        return Params(policy, jnp.array([1.0, -2.0]))

    def buffer(self):
        return OnPolicy(epochs=1, minibatches=1)

    def collect(self, params, context, run_rollout):
        return run_rollout(params.policy).reward

    def loss(self, params, context, batch):
        return (CURVATURE * params.critic**2).sum() / 2, {}


def states(algo, updates):
    """Before the first update, and after each."""
    training = Training(quiz(), NET, algo, {0: None}, updates * algo.envs * algo.rollout)
    seen = [*training.states(), *((training.advance(), training.states()[0])[1] for _ in range(updates))]
    return [state.learner("") for state in seen]


def by_hand(algo, updates):
    """Adam (Kingma and Ba, Algorithm 1) or RAdam (Liu et al., Algorithm 2, with Optax's threshold of 5)."""
    weights, first, second, rho_limit = np.array([1.0, -2.0]), 0, 0, 2 / (1 - 0.999) - 1
    for t in range(1, updates + 1):
        gradient = CURVATURE * weights
        gradient *= min(1, algo.max_grad_norm / np.linalg.norm(gradient))
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        step, rho = first / (1 - 0.9**t), rho_limit - 2 * t * 0.999**t / (1 - 0.999**t)
        if algo.optimiser == "adam":
            step = step / (np.sqrt(second / (1 - 0.999**t)) + 1e-5)
        elif rho >= 5:
            rectifier = np.sqrt((rho - 4) * (rho - 2) * rho_limit / ((rho_limit - 4) * (rho_limit - 2) * rho))
            step = rectifier * step / np.sqrt(second / (1 - 0.999**t))
        weights = weights - algo.learning_rate * (1 - (1 - algo.final_rate) * (t - 1) / updates) * step
    return weights


@pytest.mark.parametrize(
    "settings",
    [
        {"optimiser": "adam", "max_grad_norm": 4.0, "final_rate": 0.25},
        {"optimiser": "radam", "max_grad_norm": 4.0, "final_rate": 1.0},
    ],
    ids=lambda settings: settings["optimiser"],
)
def test_the_optimiser_follows_its_paper_with_clipping_and_a_falling_rate(settings):
    algo = Bowl(**settings)
    assert_allclose(states(algo, 20)[-1].params.critic, by_hand(algo, 20), atol=1e-3)


def test_the_target_network_is_copied_once_a_period_and_nothing_is_learnt_in_the_warm_up():
    algo = small("vdn", envs=4, shards=1, rollout=2, replay=8, batch=2, gradient_steps=1, target_every=3, warm_up=3)
    seen = states(algo, 8)
    weights = [ravel_pytree(state.params)[0] for state in seen]
    assert [bool((old != new).any()) for old, new in pairwise(weights)] == [False] * 2 + [True] * 6
    for state, copied in zip(seen[1:], [0, 0, 0, 3, 3, 3, 6, 6], strict=True):
        assert_array_equal(ravel_pytree(state.context.target_params)[0], weights[copied])


def test_the_roaming_bonus_pays_for_new_cells_fades_by_half_time_and_stays_out_of_the_log():
    policy, key = untrained(covey.make("foraging", horizon=20), name="mlp"), jax.random.key(0)
    runner, plain = reset_envs(policy, key, 4), Bowl(rollout=20)

    def rollout(algo):
        return jax.jit(lambda x: collect(algo, Params(policy), FIRST_CONTEXT._replace(remaining=x), runner, key)[1:])

    (reward, stats), roaming = rollout(plain)(1.0), rollout(replace(plain, roaming_bonus=2.0))
    first_visits = np.asarray(roaming(1.0)[0] - reward) > 1
    assert 0 < first_visits.mean() < 0.5
    for remaining, bonus in [(1.0, 2.0), (0.75, 1.0), (0.5, 0.0), (0.25, 0.0)]:
        shaped, logged = roaming(remaining)
        assert_allclose(shaped - reward, bonus * first_visits, atol=1e-5)
        assert_array_equal(logged.sums["return"], stats.sums["return"])


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 0), (0.001, 0), (1, -5)])
def test_the_relative_bonus_follows_the_spread_of_the_rewards_and_not_their_level(scale, shift):
    reward = shift + scale * jnp.array([0.0, 0, 0, 4]).reshape(4, 1, 1)  # their mean deviation is 1.5
    assert_allclose(RoamingBonus(0.0, 0.5).size(reward, None), 0.75 * scale, rtol=1e-5)


def test_the_relative_bonus_ignores_absent_robots_and_still_pays_where_no_reward_has_been_found():
    reward, active = jnp.array([[[-0.3, -0.3, -0.3, 0.0]]]), jnp.array([[[True, True, True, False]]])
    assert_allclose(RoamingBonus(0.1, 0.5).size(reward, active), 0.1 + 0.5 * 0.01)
