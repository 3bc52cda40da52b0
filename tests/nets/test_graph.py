import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import untrained

import covey

KEY = jax.random.key(0)


def sight(env):
    return env.layout.split(np.array(env.reset(KEY)[1].observation))


@jax.jit
def _scores(policy, observation):
    return policy.forward(policy.start(), observation).scores


def scores(policy, parts):
    fields = [parts[slot.name].reshape(policy.env.robots, -1) for slot in policy.env.layout.slots]
    return _scores(policy, jnp.hstack(fields))


@pytest.mark.parametrize(("core", "features"), [("mlp", "raw"), ("rnn", "derived"), ("cash", "derived")])
def test_the_order_of_team_mates_changes_nothing_and_who_is_where_does(core, features):
    env = covey.make("material-transport-cash", world={"message_loss": 0.3})
    policy, parts = untrained(env, name="graph", core=core, features=features, width=8), sight(env)
    moved = {"mates": parts["mates"][:, [2, 0, 1]]}
    rest = {"links": parts["links"][:, [2, 0, 1]], "capabilities": parts["capabilities"][:, [0, 3, 1, 2]]}
    assert_allclose(scores(policy, parts | moved | rest), scores(policy, parts), atol=1e-5)
    assert not np.allclose(scores(policy, parts | moved), scores(policy, parts), atol=1e-3)


def test_a_team_mate_out_of_reach_is_as_if_it_were_not_in_the_team():
    policy = untrained(covey.make("predator-prey"), name="graph", width=8)
    large, alone = (
        covey.make("predator-prey", robots=9, world={"radio_range": 50}),
        covey.make("predator-prey", robots=1),
    )
    parts = sight(large)
    for env in (policy.env, alone):
        parts["links"][:, env.robots - 1 :] = -1
        few = {name: values[: env.robots] for name, values in parts.items()}
        expected = scores(policy.on(env), few | {"mates": few["mates"][:, : env.robots - 1]})
        assert_allclose(scores(policy.on(large), parts)[: env.robots], expected, atol=1e-5)


def test_hidden_capabilities_are_hidden_for_team_mates_too():
    env = covey.make("mining")
    policy, parts = untrained(env, name="graph", capabilities="hidden", width=8), sight(env)
    assert_allclose(scores(policy, parts | {"capabilities": parts["capabilities"] + 1}), scores(policy, parts))
