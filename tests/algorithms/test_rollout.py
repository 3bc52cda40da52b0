"""Episode boundaries, on rollouts that are deliberately out of step with them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FIRST_CONTEXT, quiz, untrained

from covey.algorithms.exploration import first_visits
from covey.algorithms.ppo import PPO
from covey.algorithms.returns import RunningMeanStd, advantages
from covey.algorithms.rollout import Rollout, Transition, reset_envs
from covey.nets.distributions import Categorical
from covey.sim.arena import Arena
from covey.training.update import collect

KEY = jax.random.key(0)


def roll(policy, value_fn, length=17):
    @jax.jit
    def play():
        transitions = (rollout := Rollout(reset_envs(policy, KEY, 16), KEY, length))(policy, value_fn=value_fn)
        return rollout.runner, transitions, rollout.stats

    return play()


def test_the_next_value_is_of_the_real_last_observation():
    policy = untrained(quiz(may_end=True, horizon=5), features="raw")
    _, transitions, stats = roll(policy, lambda output: output.inputs[..., 0])  # the value is the time observed
    over = transitions.terminated | transitions.truncated
    assert_array_equal(transitions.next_value, transitions.value + 1)
    assert set(transitions.next_value[transitions.truncated].ravel().tolist()) == {5}
    assert set(transitions.next_value[transitions.terminated].ravel().tolist()) == {3}
    assert_array_equal(transitions.first[1:], over[:-1])
    assert_array_equal(transitions.first, transitions.value[..., 0] == 0)
    assert stats.episodes == over.sum()
    in_a_finished_episode = np.cumsum(over[::-1], axis=0)[::-1] > 0
    assert stats.sums["return"] == pytest.approx(transitions.reward.mean(axis=-1)[in_a_finished_episode].sum())


def test_memory_clears_before_an_episode_s_first_observation_and_not_before_its_last():
    policy = untrained(quiz(may_end=True, horizon=5), features="raw")
    _, transitions, _ = roll(policy, lambda output: output.embedding.sum(axis=-1))
    forward = jax.jit(policy.forward)
    for env in range(4):
        memory = policy.start()
        for time in range(17):
            inputs = transitions.inputs[time, env]
            output = forward(memory, inputs)
            assert_allclose(transitions.value[time, env], output.embedding.sum(axis=-1), atol=1e-4)
            following = forward(output.memory, inputs.at[:, 0].add(1))
            assert_allclose(transitions.next_value[time, env], following.embedding.sum(axis=-1), atol=1e-4)
            memory = (
                policy.start()
                if transitions.terminated[time, env] | transitions.truncated[time, env]
                else output.memory
            )


@pytest.mark.parametrize("name", ["mlp", "rnn"])
@pytest.mark.grid
def test_replaying_a_batch_gives_ratios_of_one(name):
    algo, env = PPO(rollout=7), quiz(may_end=True, horizon=5)
    old, new = (algo.init(np.random.default_rng(0), untrained(env, seed, name=name)) for seed in (0, 1))
    play = jax.jit(partial(collect, algo))
    runner, _, _ = play(old, FIRST_CONTEXT, reset_envs(old.policy, KEY, 8), KEY)
    _, batch, _ = play(new, FIRST_CONTEXT, runner, KEY)  # it starts mid-episode, with new weights
    assert not batch.first[0].all()
    network = new.policy.network
    scores = network.decoder(network.unroll(batch.hidden[0], batch.inputs, batch.first[..., None])[1])
    assert_allclose(np.exp(Categorical(5).log_prob(scores, batch.actions) - batch.log_prob), 1, atol=1e-5)
    assert algo.loss(new, FIRST_CONTEXT, batch)[1]["kl"] == pytest.approx(0, abs=1e-6)


def test_the_central_critic_s_rows_line_up_with_their_own_environment_s_rewards_and_resets():
    algo, env = PPO(name="mappo", rollout=11, gamma=0.5, gae_lambda=0), quiz(robots=3, may_end=True, horizon=5)
    params = algo.init(np.random.default_rng(0), untrained(env, name="mlp", features="raw"))
    batch = jax.device_get(
        jax.jit(partial(collect, algo))(params, FIRST_CONTEXT, reset_envs(params.policy, KEY, 6), KEY)[1]
    )
    value = jax.jit(
        lambda inputs: FIRST_CONTEXT.return_stats.std * params.critic(inputs, params.policy.network.encoder(inputs))
    )
    endings = set()
    for time, row in np.ndindex(10, 6):  # one team at a time, so no other can leak in
        inputs = batch.inputs[time, row]
        ending = int(inputs[0, 0]) + 1 if batch.first[time + 1, row] else None
        following = 0 if ending == 3 else value(inputs + np.array([1, 0]))
        if ending == 5:  # rewards of 0 to 1 add up to 0 to 2, and the bound has a margin of a tenth
            following = np.clip(following, -0.2, 2.2)
        assert_allclose(batch.value[time, row], value(inputs), atol=1e-5)
        assert_allclose(batch.target[time, row], (batch.actions[time, row] == inputs[:, 1]) + following / 2, atol=1e-5)
        endings.add(ending)
    assert endings == {None, 3, 5}


@pytest.mark.parametrize("name", ["ippo", "mappo"])
def test_only_the_central_critic_sees_what_a_team_mate_observes(name):
    policy, critic = PPO(name=name).init(np.random.default_rng(0), untrained(quiz(), name="mlp", features="raw"))
    slopes = jax.grad(lambda inputs: critic(inputs, policy.network.encoder(inputs))[0])(jnp.ones((2, 2)))
    assert slopes[0].any() and slopes[1].any() == (name == "mappo")


def test_actions_are_drawn_with_the_chances_that_are_recorded():
    policy = jax.tree.map(jnp.zeros_like, untrained(quiz(), name="mlp"))
    probs = np.array([0.5, 0.25, 0.15, 0.1, 1e-9])
    policy = jax.tree.map(lambda w: jnp.log(probs) if w.shape == (5,) else w, policy)
    _, transitions, _ = roll(policy, lambda output: output.scores[..., 0], length=300)
    assert_allclose(np.bincount(transitions.actions.ravel(), minlength=5) / transitions.actions.size, probs, atol=0.02)
    assert_allclose(np.exp(transitions.log_prob), probs[transitions.actions], rtol=1e-5)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        # The TD errors are 1 + 0.5 * 20 - 10 = 1, then 2 + 0.5 * 40 - 20 = 2 (or 2 - 20), then 3 + 0.5 * 60 - 30 = 3.
        (None, [1 + 0.25 * 2.75, 2 + 0.25 * 3, 3]),
        ("truncated", [1 + 0.25 * 2, 2, 3]),
        ("terminated", [1 + 0.25 * -18, -18, 3]),
    ],
)
def test_a_time_limit_bootstraps_and_a_true_ending_does_not(ending, expected):
    value, next_value, reward = jnp.array([[10.0, 20, 30], [20, 40, 60], [1, 2, 3]]).reshape(3, 3, 1, 1)
    flags = {name: jnp.array([[False], [name == ending], [False]]) for name in ("terminated", "truncated")}
    transitions = Transition(None, None, None, None, None, value, next_value, reward, **flags)
    assert advantages(transitions, gamma=0.5, lam=0.5).ravel().tolist() == expected


def test_the_scale_of_returns_starts_at_the_first_batch_and_follows_later_ones():
    return_stats = RunningMeanStd.start().including(jnp.array([90.0, 110]))
    assert (return_stats.mean, return_stats.std) == (100, pytest.approx(10))
    for _ in range(300):
        return_stats = return_stats.including(jnp.array([-1.0, -3]))
    assert (return_stats.mean, return_stats.std) == (pytest.approx(-2, abs=0.01), pytest.approx(1, abs=0.01))


def test_ground_is_new_once_an_episode():
    a, near_a, b, outside = (0.1, 0.1), (0.3, 0.4), (0.5, 0.1), (9, 9)
    positions = jnp.array([a, near_a, b, a, outside, b, a]).reshape(7, 1, 1, 2)
    first = jnp.arange(7)[:, None] == 5
    assert first_visits(Arena(3.2, 2.0), positions, first).ravel().tolist() == [
        False,
        False,
        True,
        False,
        True,
        False,
        True,
    ]
