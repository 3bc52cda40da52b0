import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import untrained

import covey
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.nets import layers, neighbours
from covey.nets.policy import Policy


def first_sight(policy):
    return policy.env.reset(jax.random.key(0))[1].observation


def published_size(task, algo, **net):
    chosen = resolve(REGISTRY, task, None, {"run.recipe": "published", "algo.name": algo, "net": net})
    return Policy.create(np.random.default_rng(0), chosen.env, chosen.net).parameters, chosen.net.width


@pytest.mark.parametrize(
    ("algo", "task", "baseline", "cash"),
    [
        ("qmix", "firefighting", 102_149, 42_469),
        ("qmix", "mining", 103_173, 43_365),
        ("mappo", "firefighting", 118_661, 26_821),
        ("mappo", "mining", 119_685, 27_269),
        ("dagger", "firefighting", 100_786_181, 39_959_557),
        ("dagger", "mining", 100_818_949, 39_988_229),
        ("qmix", "material-transport-cash", 400_901, 162_245),
        ("qmix", "predator-capture-prey", 402_437, 163_781),
    ],
)
def test_the_published_recipe_has_the_thesis_s_parameter_counts(monkeypatch, algo, task, baseline, cash):
    monkeypatch.setattr(layers, "orthogonal", lambda rng, *shape, gain=1: np.broadcast_to(0.0, shape[:2]))
    spare = 0 if task in ("firefighting", "mining") else 2  # those checkpoints hold a second bias on two GRU gates
    for net, count in [({"name": "rnn"}, baseline), ({"name": "rnn", "capabilities": "hidden"}, baseline), ({}, cash)]:
        found, width = published_size(task, algo, **net)
        assert found + spare * width == count


@pytest.mark.slow
def test_individual_weights_multiply_the_count_and_layer_norm_adds_twelve_hyper_widths():
    assert published_size("firefighting", "qmix", name="rnn", individual=True)[0] == 306_447
    assert published_size("mining", "qmix", hyper_layer_norm=False)[0] == 43_365 - 12 * 32


def test_the_decoder_is_the_formula():
    policy = untrained(covey.make("firefighting"), name="cash", width=6, hyper_width=4, features="raw")
    x = np.asarray(first_sight(policy), float)

    def hyper(net):
        h = x
        for layer, norm in zip(net.hidden.layers, net.hidden.norms, strict=True):
            h = h @ layer.weight + layer.bias
            h = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 1e-6)
            h = np.maximum(h * (1 + norm.gain) + norm.bias, 0)
        return h @ net.output.weight + net.output.bias

    output, decoder = policy.forward(policy.start(), x), policy.network.decoder
    expected = np.einsum("rkh,rh->rk", hyper(decoder.weights).reshape(3, 5, 6), output.embedding)
    assert_allclose(output.scores, expected + hyper(decoder.biases), atol=1e-4)


@pytest.mark.parametrize("features", ["raw", "derived"])
def test_capabilities_reach_cash_s_scores_but_not_its_memory_and_nothing_of_a_blind_network(features):
    env = covey.make("mining")
    for net, moved in [
        ({"name": "cash"}, (False, True)),
        ({"name": "rnn"}, (True, True)),
        ({"name": "rnn", "capabilities": "hidden"}, (False, False)),
    ]:
        policy = untrained(env, features=features, **net)
        seen = first_sight(policy)
        old, new = (policy.forward(policy.start(), x) for x in (seen, seen.at[:, -8:].add(0.1)))
        assert ((old.embedding != new.embedding).any(), (old.scores != new.scores).any()) == moved


def test_a_failure_changes_the_generated_decoder_as_soon_as_it_is_observed():
    def decoders(wear):
        policy = untrained(covey.make("firefighting", horizon=6, wear=wear), name="cash", features="raw")
        state, _ = policy.env.reset(jax.random.key(0))
        seen = jax.lax.scan(policy.env.step, state, jnp.zeros((6, 3), int))[1].observation  # nobody moves
        return policy.network.decoder.generate(seen)

    for healthy, failed in zip(decoders("none"), decoders("failure"), strict=True):
        assert (healthy != failed).reshape(6, -1).any(axis=1).tolist() == [False] * 3 + [True] * 3


def test_every_layer_of_the_bias_hypernetwork_learns():
    chosen = resolve(REGISTRY, "mining")
    policy = Policy.create(np.random.default_rng(0), chosen.env, chosen.net)
    seen = first_sight(policy)
    slope = jax.jit(jax.grad(lambda policy: ((policy.forward(policy.start(), seen).scores - 1) ** 2).mean()))
    stepped = jax.tree.map(lambda weight, x: weight - 0.1 * x, policy, slope(policy))
    assert all(leaf.any() for leaf in jax.tree.leaves(slope(stepped).network.decoder.biases))


@pytest.mark.parametrize("name", ["mlp", "rnn", "cash"])
@pytest.mark.grid
def test_with_individual_weights_each_robot_runs_its_own_copy(name):
    policy = untrained(covey.make("firefighting"), name=name, width=4, individual=True)
    network, inputs = policy.network, np.random.default_rng(0).normal(size=(5, 2, 3, policy.sizes.inputs))
    first = np.arange(10).reshape(5, 2, 1) % 3 == 0
    scores = network.scores(network.unroll(network.start((2, 3)), inputs, first)[1], inputs)
    own, last = jax.tree.map(lambda weights: weights[2], network.copies), inputs[:, :, 2]
    assert_allclose(scores[:, :, 2], own.scores(own.unroll(own.start((2,)), last, first[..., 0])[1], last), atol=1e-5)


@pytest.mark.parametrize("task", ["material-transport-cash", "predator-capture-prey", "mining", "discovery"])
@pytest.mark.grid
def test_in_a_larger_team_a_robot_sees_what_it_would_with_only_its_three_nearest(task):
    small, large = covey.make(task), covey.make(task, robots=12)
    state, _ = large.reset(jax.random.key(0))
    now = state.now._replace(poses=jax.random.uniform(jax.random.key(1), (12, 3), minval=-1))
    state = state._replace(now=now)
    parts = large.layout.split(large.report(state, 0, np.False_).observation)
    found = small.layout.join(neighbours.view(large.layout, small.layout, parts, (12,)))
    for robot in (0, 7):
        kept = np.argsort(np.linalg.norm(now.positions - now.positions[robot], axis=1))[:4]
        own = jax.tree.map(lambda x, kept=kept: x[kept] if x.shape[:1] == (12,) else x, now)
        if task == "predator-capture-prey":
            own = own._replace(state=now.state)  # its twelve are prey
        assert_array_equal(found[robot], small.report(state._replace(now=own), 0, np.False_).observation[0])


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("navigation", {"net.name": "cash"}, "Set task.visibility to own or full"),
        ("mining", {"net.capabilities": "hidden"}, "Set net.capabilities to shown"),
        ("mining", {"net.individual": True, "run.trials": ["task.robots=8"]}, "weights for each of 4 robots"),
        ("mining", {"run.trials": ["task.team=unsen"]}, "In run.trials.*Did you mean 'unseen'"),
        ("mining", {"run.trials": "task.team=unseen"}, "run.trials must be a list"),
        ("mining", {"world.barrier": "none"}, "particles, with no wheels or sensors. Remove world.barrier"),
    ],
)
def test_what_cannot_work_is_refused_before_training(task, settings, message):
    with pytest.raises(covey.CoveyError, match=message):
        resolve(REGISTRY, task, None, settings)
