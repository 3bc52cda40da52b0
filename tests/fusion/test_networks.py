"""Whole networks and whole training, fused and in XLA."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from support import UNCONSTRAINED, assert_fused_like_xla, drawn, native_calls, quiz, small, untrained

import covey
from covey import fusion
from covey.algorithms import unroll
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.tasks import TASKS
from covey.training import update
from covey.training.loop import Training, learn

pytestmark = pytest.mark.usefixtures("needs_native")

EXAMPLES = Path(__file__).parents[2] / "examples"
NETS = [
    {"net.name": "cash"},
    {"net.name": "mlp"},
    {"net.name": "graph", "net.core": "cash"},
    {"net.name": "mingru", "net.individual": True},
    {"net.name": "rnn", "net.individual": True, "net.layer_norm": True},
    {"net.name": str(EXAMPLES / "attention.py")},
]


@pytest.mark.grid
@pytest.mark.parametrize("net", NETS)
def test_whole_networks(net):
    registry, keys = REGISTRY.open_all(net | {"net.width": 9})
    settings, rng = resolve(registry, "foraging", None, keys), np.random.default_rng(0)
    policy = drawn(rng, Policy.create(rng, settings.env, settings.net))
    inputs = drawn(rng, np.zeros((3, 2, policy.env.robots, policy.sizes.inputs)))

    def run(policy, hidden, inputs):
        batch = SimpleNamespace(hidden=hidden, inputs=inputs, first=jnp.eye(3, 2, -1, bool))
        return jnp.concatenate(unroll(policy, batch), axis=-1)

    assert_fused_like_xla(run, policy, drawn(rng, policy.network.start((1, *inputs.shape[1:-1]))), inputs)


@pytest.mark.grid
@pytest.mark.parametrize("task", [name for name in TASKS if name != "tag"])
def test_every_tasks_features_are_fused_with_its_network(task):
    env = covey.make(task, world={"message_loss": 0.3})
    policy = untrained(env, width=9, features="fine", mates="nearest")
    observation = env.reset(jax.random.key(0))[1].observation

    def both(memory):
        with fusion.enabled():
            fused = fusion.rowwise(policy.forward, (env.robots,), memory, observation)
        return fused, policy.forward(memory, observation)

    assert native_calls(both, policy.start()) == 1
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), *jax.jit(both)(policy.start()))


@pytest.mark.slow
@pytest.mark.parametrize("name", UNCONSTRAINED)
def test_no_part_of_a_built_in_algorithm_falls_back_to_xla(name, caplog):
    settings = resolve(REGISTRY, "navigation", None, {"algo.name": name})
    with caplog.at_level(logging.DEBUG, "covey"):
        Training(settings.env, settings.net, settings.algo, {0: None}, 1)
    assert "not fused" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mappo", "qmix"])
def test_training_reaches_the_same_weights_on_either(name, monkeypatch):
    def trained():
        jax.clear_caches()
        return learn(quiz(shown=1), NetSettings(width=7, layer_norm=True), small(name), 0, 1, lambda _: None)

    native = trained()
    monkeypatch.setattr(update, "wants_native_layers", lambda *_: False)
    plain = trained()
    assert (ravel_pytree(native)[0] != ravel_pytree(plain)[0]).any()
    assert_allclose(ravel_pytree(native)[0], ravel_pytree(plain)[0], atol=1e-3)


@dataclass(frozen=True, kw_only=True)
class Penalised(UNCONSTRAINED["pqn"]):
    """Its loss holds the norm of a gradient, so training takes a second derivative."""

    def loss(self, params, context, batch):
        (loss, _), gradient = jax.value_and_grad(super().loss, has_aux=True)(params, context, batch)
        return loss + (penalty := optax.tree.norm(gradient, squared=True)), {"penalty": penalty}


class PenalisedInJax(Penalised):
    native_layers = False


def second_order_training(cls, world_kernel):
    env = covey.make("navigation", robots=2, horizon=4, world={"kernel": world_kernel})
    algo = cls(**asdict(small("pqn", envs=2, shards=1, minibatches=1, rollout=4)))
    return Training(env, NetSettings(name="mlp", width=4, depth=1, features="raw"), algo, {0: None}, 8)


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "world_kernel"), [(PenalisedInJax, "native"), (Penalised, "jax")])
def test_a_second_order_loss_trains_with_jax_layers_on_either_simulator(cls, world_kernel, monkeypatch):
    called, ffi_call = set(), jax.ffi.ffi_call
    monkeypatch.setattr(jax.ffi, "ffi_call", lambda name, *x, **y: called.add(name) or ffi_call(name, *x, **y))
    jax.clear_caches()
    training = second_order_training(cls, world_kernel)
    before = ravel_pytree(training.policies())[0]
    (update,) = training.advance()
    assert update.diagnostics["penalty"] > 0 and (ravel_pytree(training.policies())[0] != before).any()
    assert bool(called) == (world_kernel == "native") and not any("interpret" in name for name in called)


@pytest.mark.slow
def test_native_layers_refuse_a_second_derivative():
    with pytest.raises(ValueError, match=r"covey_interpret.* cannot be differentiated"):
        second_order_training(Penalised, "native").advance()
