"""The native layers against the JAX ones, which define them."""

from dataclasses import asdict, dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from support import quiz, small, untrained

import covey
from covey.algorithms import ALGORITHMS
from covey.nets import kernel
from covey.nets.layers import GRU, Dense, DenseBlock, MatVec, MinGRU
from covey.nets.networks import NetSettings
from covey.training.loop import Training, learn

pytestmark = pytest.mark.usefixtures("needs_native")


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


def size(rng):
    """Draw a size that is often next to a multiple of a vector's lanes or a tile's rows."""
    return int(rng.choice([rng.integers(1, 80), rng.choice([1, 4, 8, 16, 32, 48, 64]) + rng.integers(2)]))


def drawn(rng, tree):
    return jax.tree.map(lambda x: np.float32(rng.normal(0, 0.3, np.shape(x))), tree)


def assert_same(function, module, *inputs):
    """The results, and the gradients of a random sum of them with respect to the weights and the inputs."""

    @jax.jit
    def both(module, *inputs):
        def results(swap):
            result, pull_back = jax.vjp(lambda module, *inputs: function(swap(module), *inputs), module, *inputs)
            cotangent = np.float32(np.random.default_rng(0).normal(size=result.shape))
            return function(swap(module), *inputs), result, pull_back(cotangent)

        return results(kernel.accelerated), results(lambda module: module)

    assert "covey_" in str(both.trace(module, *inputs).jaxpr)
    for native, plain in zip(*map(jax.tree.leaves, both(module, *inputs)), strict=True):
        assert_allclose(native, plain, atol=1e-4 * max(np.abs(plain).max(initial=0), 1))


@pytest.mark.parametrize("seed", seeds(4, 24))
def test_dense_layers_of_any_size(seed):
    rng = np.random.default_rng(seed)
    sizes, batch = [size(rng) for _ in range(4)], (size(rng), 3)[: seed % 3]
    layers = drawn(rng, (DenseBlock(rng, sizes[:3], layer_norm=seed % 2), Dense(rng, *sizes[2:])))
    assert_same(lambda layers, x: layers[1](layers[0](x)), layers, drawn(rng, np.zeros((*batch, sizes[0]))))


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_a_matrix_of_any_size_for_each_vector(seed):
    rng = np.random.default_rng(seed)
    batch, outputs, width = (size(rng), 3)[: seed % 3], size(rng), size(rng)
    matrices, x = drawn(rng, (np.zeros((*batch, outputs, width)), np.zeros((*batch, width))))
    assert_allclose(MatVec()(matrices, x), np.einsum("...ow,...w->...o", matrices, x), atol=1e-5)
    assert_same(lambda layer, *arrays: layer(*arrays), MatVec(), matrices, x)


@pytest.mark.parametrize("layer", [GRU, MinGRU])
@pytest.mark.parametrize("seed", seeds(2, 24))
def test_a_gru_of_any_size_with_episodes_that_begin_anywhere(seed, layer):
    rng = np.random.default_rng(seed)
    width, time, envs, robots = size(rng), rng.integers(1, 12), size(rng), rng.integers(1, 4)
    first = rng.random((time, envs, 1)) < 0.2
    hidden, xs = drawn(rng, (np.zeros((envs, robots, width)), np.zeros((time, envs, robots, width))))

    def run(gru, hidden, xs):
        states = gru.unroll(hidden, xs, first)
        return jnp.concatenate([states, gru(states[-1], xs[0])[None]])

    assert_same(run, drawn(rng, layer(rng, width)), hidden, xs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "net",
    [
        {"name": "cash"},
        {"name": "graph"},
        {"name": "mingru", "individual": True},
        {"individual": True, "layer_norm": True},
    ],
)
def test_whole_networks(net):
    policy = untrained(covey.make("mining"), width=9, **net)
    inputs = drawn(np.random.default_rng(0), np.zeros((3, 2, policy.env.robots, policy.sizes.inputs)))

    def run(network, inputs):
        hidden, first = network.start(inputs.shape[1:-1]), jnp.eye(3, 2, -1, bool)[..., None]
        return network.scores(network.unroll(hidden, inputs, first)[1], inputs)

    assert_same(run, policy.network, inputs)


def test_saturated_gates_stay_exact_and_a_nan_is_not_hidden():
    rng = np.random.default_rng(0)
    gru, block, hidden = GRU(rng, 5), DenseBlock(rng, [5, 5]), np.float32(rng.normal(size=(3, 5)))
    x = np.float32(rng.normal(size=(3, 5)) * [[1e4], [1e30], [np.nan]])
    assert_allclose(kernel.accelerated(gru)(hidden, x), gru(hidden, x), atol=1e-5)
    assert np.isnan(kernel.accelerated(gru)(hidden, x)[2]).all() and np.isnan(kernel.accelerated(block)(x)[2]).all()
    assert np.isfinite(kernel.accelerated(block)(x)[:2]).all()


def test_wide_layers_stay_with_xla_and_wrong_shapes_are_refused():
    rng = np.random.default_rng(0)
    narrow, wide = kernel.accelerated([Dense(rng, 8, 8), Dense(rng, 128, 129)])
    assert (type(narrow), type(wide)) == (kernel.NativeDense, Dense)
    with pytest.raises(TypeError, match="8 inputs"):
        narrow(jnp.zeros((2, 4)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mappo", "qmix"])
def test_training_reaches_the_same_weights_on_either_and_hands_back_plain_layers(name, monkeypatch):
    def trained():
        jax.clear_caches()
        return learn(quiz(shown=1), NetSettings(width=7, layer_norm=True), small(name), 0, 1, lambda _: None)

    native = trained()
    monkeypatch.setattr(kernel, "why_unavailable", lambda: "no compiler")
    plain = trained()
    assert type(native.network.gru) is GRU and (ravel_pytree(native)[0] != ravel_pytree(plain)[0]).any()
    assert_allclose(ravel_pytree(native)[0], ravel_pytree(plain)[0], atol=1e-3)


@dataclass(frozen=True, kw_only=True)
class Penalised(ALGORITHMS["pqn"]):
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
    assert bool(called) == (world_kernel == "native") and not any("dense" in name for name in called)


@pytest.mark.slow
def test_native_layers_refuse_a_second_derivative():
    with pytest.raises(ValueError, match=r"covey_dense.* cannot be differentiated"):
        second_order_training(Penalised, "native").advance()
