import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
import pytest
from jaxmarl.environments.multi_agent_env import MultiAgentEnv
from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper
from numpy.testing import assert_allclose, assert_array_equal

import covey


@pytest.mark.slow
def test_jaxmarl_s_wrappers_log_covey_s_own_episodes_and_start_the_next():
    adapter, env = covey.adapters.jaxmarl.make("navigation", horizon=4), covey.make("navigation", horizon=4)
    assert isinstance(adapter, MultiAgentEnv)
    wrapped, key = CTRolloutManager(LogWrapper(adapter), batch_size=2), jax.random.key(0)
    (seen, state), (own, step) = wrapped.batch_reset(key), env.reset(jax.random.split(key, 2)[1])
    assert_array_equal(seen["__all__"][1], step.observation.ravel())
    assert wrapped.get_valid_actions(state)["agent_0"].shape == (2, 5)
    episode_return = np.zeros(3)
    for time, key in enumerate(jax.random.split(jax.random.key(1), 4), start=1):
        actions = {x: wrapped.batch_sample(jax.random.fold_in(key, i), x) for i, x in enumerate(adapter.agents)}
        seen, state, _, dones, infos = wrapped.batch_step(key, state, actions)
        own, step = env.step(own, [actions[agent][1] for agent in adapter.agents])
        episode_return += step.reward
        assert dones["__all__"].tolist() == [time == 4] * 2
    assert_allclose(infos["returned_episode_returns"][1], episode_return, rtol=1e-5)
    assert {x.shape for x in infos.values()} == {(2, 3)}
    assert infos["truncated"].all() and not infos["terminated"].any()
    assert (state.env_state.time == 0).all()


@pytest.mark.parametrize(("task", "world"), [("mining", {}), ("warehouse", {"actions": "velocity"})])
def test_its_spaces_fit_and_it_can_reset_to_a_given_state(task, world):
    env, key = covey.adapters.jaxmarl.make(task, horizon=1, world=world), jax.random.key(0)
    first, start = env.reset(key)
    actions = {agent: env.action_space(agent).sample(key) for agent in env.agents}
    seen, _, rewards, dones, _ = env.step(key, start, actions, start)
    assert dones["__all__"] and all(jnp.isfinite(reward) for reward in rewards.values())
    for agent in env.agents:
        assert seen[agent].shape == env.observation_space(agent).shape
        assert_allclose(seen[agent], first[agent], atol=1e-6)


def test_get_obs_is_the_step_s_observation_under_wear_and_the_space_samples_finite_numbers():
    env, key = covey.adapters.jaxmarl.make("mining", wear="drain"), jax.random.key(0)
    seen, state, *_ = env.step_env(key, env.reset(key)[1], dict.fromkeys(env.agents, 0))
    assert_array_equal(env.get_obs(state)["agent_0"], seen["agent_0"])
    assert np.isfinite(env.observation_space("agent_0").sample(key)).all()


def test_it_names_the_sides_and_the_q_learning_wrapper_adds_up_only_one():
    env = covey.adapters.jaxmarl.make("tag")
    assert env.sides == env.agent_classes == {"predators": ["agent_0", "agent_1"], "prey": ["agent_2"]}
    with pytest.raises(covey.CoveyError, match=r"training_agents=env.sides\['predators'\]"):
        CTRolloutManager(LogWrapper(env), batch_size=2)
    manager = CTRolloutManager(LogWrapper(env), batch_size=2, training_agents=env.sides["predators"])
    assert manager.global_reward({"agent_0": 1.0, "agent_1": 1.0, "agent_2": -2.0}) == 2
    assert covey.adapters.jaxmarl.make("navigation").sides == {}


def test_the_q_learning_wrapper_is_unchanged_for_other_environments():
    manager = CTRolloutManager(jaxmarl.make("MPE_simple_tag_v3"), batch_size=2)
    assert manager.global_reward(dict.fromkeys(manager.agents, 1.0)) == 4
