"""Fused functions and their gradients against XLA's, which define them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_fused_like_xla, drawn, native_calls

from covey import fusion
from covey.fusion.lowering import RULES
from covey.nets.layers import GRU, Dense, DenseBlock, MinGRU

pytestmark = pytest.mark.usefixtures("needs_native")

SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, 1.5, -2.5, 2**23 + 1, 1e-30, 87, -87, 1e9, -1e9, np.inf, -np.inf, np.nan])


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


def size(rng):
    """Draw a size that is often next to a multiple of a vector's lanes or a tile's rows."""
    return int(rng.choice([rng.integers(1, 80), rng.choice([1, 4, 8, 16, 32, 48, 64]) + rng.integers(2)]))


def fused_and_plain(function, *arrays):
    @jax.jit
    def both(*arrays):
        with fusion.enabled():
            return fusion.rowwise(function, arrays[0].shape[:1], *arrays), jax.vmap(function)(*arrays)

    assert native_calls(both, *arrays) == 1
    return both(*arrays)


def elementwise(a, b):
    unary = [jnp.abs, jnp.sqrt, jax.lax.rsqrt, jnp.exp, jnp.log, jnp.tanh, jax.nn.sigmoid, jnp.round, jnp.floor]
    unary += [jnp.negative, jnp.sign, jnp.square, jnp.isfinite, jnp.log1p, jnp.expm1, jax.nn.softplus, jnp.copy]
    binary = [jnp.add, jnp.subtract, jnp.multiply, jnp.divide, jnp.maximum, jnp.minimum]
    binary += [jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal, jnp.equal, jnp.not_equal]
    others = [jnp.arctanh(a), a**3, a**-2, a**0, a.astype(bool), (a > 0) & ~(b > 0) | (a == 1), jnp.where(a > b, a, 3)]
    return [*(f(a) for f in unary), *(f(a, b) for f in binary), *others, jax.lax.clamp(-1.0, a, b)]


def reductions(x):
    each = [jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all]
    return [*(f(x, axis=axis) for f in each for axis in (0, 1, None)), x[:0].sum(axis=0), x[:0].max(initial=-1)]


def rearranged(x):
    padded = jax.lax.pad(x, 7.0, [(1, -1, 0), (-2, 3, 1)])
    joined = jnp.concatenate([jnp.flip(x, 1), jnp.tile(x, (1, 2)), *jnp.split(x, [2], 1)], 1)
    stacked = jnp.stack(jnp.unstack(x, axis=1)) + jax.lax.broadcasted_iota(float, x.T.shape, 1)
    return padded, joined, stacked, x.T.ravel()[1::3], x[1], jax.lax.reshape(x, (x.size,), (1, 0)), x, x


def test_special_values_give_what_they_give_in_xla():
    a, b = (x.ravel() for x in np.meshgrid(SPECIAL, SPECIAL))
    for index, (fused, plain) in enumerate(zip(*fused_and_plain(elementwise, a, b), strict=True)):
        assert fused.dtype == plain.dtype
        assert_allclose(fused, plain, rtol=1e-6, atol=2e-7, err_msg=f"result {index}")


def test_elementary_functions_are_accurate_against_float64():
    x = np.float32(np.linspace(-80, 80, 4001))
    (exp, log, tanh, sigmoid), _ = fused_and_plain(
        lambda x, y: (jnp.exp(x), jnp.log(y), jnp.tanh(x / 16), jax.nn.sigmoid(x)), x, np.exp(x)
    )
    assert_allclose(exp, np.exp(np.float64(x)), rtol=4e-7)
    assert_allclose(log, np.log(np.float64(np.exp(x))), rtol=3e-7)
    assert_allclose(tanh, np.tanh(np.float64(x) / 16), atol=2e-7)
    assert_allclose(sigmoid, 1 / (1 + np.exp(-np.float64(x))), rtol=5e-7)


@pytest.mark.parametrize("function", [reductions, rearranged])
def test_reductions_and_rearrangements_with_ties_and_nans(function):
    x = np.random.default_rng(0).choice(np.float32([0, 1, 2, -1, np.nan]), (37, 3, 5), p=[0.3, 0.3, 0.2, 0.17, 0.03])
    for fused, plain in zip(*fused_and_plain(function, x), strict=True):
        assert_array_equal(fused, plain, strict=True)


def test_every_rule_is_tested():
    x = np.ones((3, 5), np.float32)
    traced = str(jax.make_jaxpr(lambda x: (elementwise(x, x), reductions(x), rearranged(x)))(x))
    untested = {name for name in RULES if f"= {name}" not in traced}
    # The gradients below use the first three. Whether JAX emits the others depends on its version and the caller.
    assert untested <= {"dot_general", "add_any", "stop_gradient", "name", "reshard", "stack", "unstack", "tile"}


@pytest.mark.parametrize("seed", seeds(4, 24))
def test_dense_layers_of_any_size(seed):
    rng = np.random.default_rng(seed)
    sizes, batch = [size(rng) for _ in range(4)], (size(rng), 3)[: seed % 3]
    layers = drawn(rng, (DenseBlock(rng, sizes[:3], layer_norm=seed % 2), Dense(rng, *sizes[2:])))

    def run(layers, x):
        return fusion.rowwise(lambda x: layers[1](layers[0](x)), batch, x)

    assert_fused_like_xla(run, layers, drawn(rng, np.zeros((*batch, sizes[0]))))


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_weights_that_are_used_twice_transposed_sliced_or_changed_first(seed):
    rng = np.random.default_rng(seed)
    rows, mates, width = size(rng), rng.integers(1, 4), rng.integers(2, 20)
    weights = drawn(rng, (np.zeros((width, width)), np.zeros((2, 2 * width, 3)), np.zeros(())))

    def run(weights, x):
        square, stack, scale = weights

        def row(x):
            y = jnp.tanh(x @ square) @ square.T + x @ (square * scale)
            own = jnp.einsum("...mw,...nw->...mn", y, jax.lax.stop_gradient(x))
            return (
                jnp.einsum("...mn,...nw,bwo->...bmo", own, y, stack[:, ::2]) + (y @ stack[1, :width])[..., None, :, :]
            )

        return fusion.rowwise(row, (rows,), x)

    assert_fused_like_xla(run, weights, drawn(rng, np.zeros((rows, mates, width))))


@pytest.mark.parametrize("layer", [GRU, MinGRU])
@pytest.mark.parametrize("seed", seeds(2, 24))
def test_a_gru_of_any_size_with_episodes_that_begin_anywhere(seed, layer):
    rng = np.random.default_rng(seed)
    width, time, batch = size(rng), rng.integers(1, 12), (size(rng), int(rng.integers(1, 4)))
    first = rng.random((time, *batch)) < 0.2

    def run(gru, hidden, xs):
        def step(hidden, row):
            return (hidden := gru(jnp.where(row[1][..., None], 0, hidden), row[0])), hidden

        return fusion.scan(step, batch, hidden, (xs, first), lambda: gru.unroll(hidden, xs, first))

    arrays = drawn(rng, (np.zeros((*batch, width)), np.zeros((time, *batch, width))))
    assert_fused_like_xla(run, drawn(rng, layer(rng, width)), *arrays)


def test_a_carry_whose_parts_change_places():
    def run(weight, carry, xs):
        def step(carry, x):
            return jnp.stack([carry[..., 1], carry[..., 0], weight * x + carry[..., 2]], -1), carry

        return fusion.scan(step, (5,), carry, xs, lambda: jax.lax.scan(step, carry, xs)[1])

    assert_fused_like_xla(run, *drawn(np.random.default_rng(0), (np.zeros(()), np.zeros((5, 3)), np.zeros((4, 5)))))


def test_each_seed_has_its_own_weights_under_vmap():
    def run(weights, xs):
        return jax.vmap(lambda weight, x: fusion.rowwise(lambda x: jnp.tanh(x @ weight), (7,), x))(weights, xs)

    assert_fused_like_xla(run, *drawn(np.random.default_rng(0), (np.zeros((2, 3, 4)), np.zeros((2, 7, 3)))))


@jax.custom_vjp
def odd_slope(x):
    return x


odd_slope.defvjp(lambda x: (x, x), lambda x, cotangent: (jnp.cos(x) * cotangent,))

UNSUPPORTED = {
    "a primitive": (lambda weight, x: jnp.sort(x @ weight), 0),
    "a wide matrix": (lambda weight, x: x @ weight @ jnp.ones((4, 20_000)), 0),
    "integers that a float would round": (lambda weight, x: ((x > 0) * 4097 * 4099 - 16_793_602) * weight[0, 0], 0),
    "printing": (lambda weight, x: jax.debug.print("") or x @ weight, 0),
    "truncation": (lambda weight, x: (9 * x).astype(int) @ weight, 0),
    "only the gradient": (lambda weight, x: odd_slope(x @ weight), 1),
}


@pytest.mark.parametrize(("function", "calls"), UNSUPPORTED.values(), ids=UNSUPPORTED)
def test_what_the_interpreter_lacks_runs_in_xla(function, calls):
    def run(weight, x):
        return fusion.rowwise(lambda x: function(weight, x), (5,), x)

    assert_fused_like_xla(run, *drawn(np.random.default_rng(0), (np.zeros((3, 4)), np.zeros((5, 3)))), calls=calls)


def test_saturated_gates_stay_exact_and_a_nan_stays_in_its_row():
    rng = np.random.default_rng(0)
    gru, block, hidden = GRU(rng, 5), DenseBlock(rng, [5, 5]), np.float32(rng.normal(size=(3, 5)))
    x = np.float32(rng.normal(size=(3, 5)) * [[1e4], [1e30], [np.nan]])
    fused, plain = fused_and_plain(lambda hidden, x: (gru(hidden, x), block(x)), hidden, x)
    assert_allclose(fused[0], plain[0], atol=1e-5)
    assert all(np.isnan(x[2]).all() and np.isfinite(x[:2]).all() for x in fused)
