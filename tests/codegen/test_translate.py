"""Translated functions against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from covey import CoveyError
from covey.codegen import draws, ops
from covey.codegen.translate import Translator

TABLE = np.array([[1.5, np.inf], [-np.inf, 1e-20]], np.float32)
KEY = jax.random.key(5)

# Each takes floats [4, 3], and whole numbers [5] that are partly negative or out of range.
CASES = {
    "arithmetic": lambda x, i: (x + 1, x - x[0], -x * x / 3, (-x) ** 3, x**-2, abs(x) ** 0.3, x % 0.7, (-2.0) ** i),
    "whole numbers": lambda x, i: (i // 2, i % 3, lax.div(i, -2), lax.rem(i, 2), i & 3, i | 4, i ^ 1, ~i, i**2),
    "functions": lambda x, i: [
        f(x / 4) for f in (jnp.sin, jnp.cos, jnp.tan, jnp.tanh, jnp.sinh, jnp.cosh, jnp.arcsin, jnp.arccos, jnp.arctan)
    ],
    "more functions": lambda x, i: [
        f(abs(x)) for f in (jnp.exp, jnp.exp2, jnp.expm1, jnp.log, jnp.log1p, jnp.sqrt, jnp.cbrt, lax.rsqrt, jnp.square)
    ],
    "rounding": lambda x, i: (
        jnp.round(i / 2),
        lax.round(i / 2),
        jnp.floor(x),
        jnp.ceil(x),
        x.astype(int),
        jnp.sign(x),
    ),
    "logic": lambda x, i: (x > 0, x <= x[0], (i == 1) | (i != 2) & ~(i >= 0), jnp.isfinite(x), jnp.where(x < 0, 1, x)),
    "limits": lambda x, i: (jnp.clip(x, -0.5, 0.5), lax.clamp(0, i, 2), lax.select_n(i % 3, i, -i, 2 * i)),
    "networks": lambda x, i: (jax.nn.relu(x), jax.nn.sigmoid(99 * x), jax.nn.softmax(x), jax.nn.one_hot(i, 4)),
    "geometry": lambda x, i: (jnp.arctan2(x[0], x[1]), jnp.linalg.norm(x, axis=1), jnp.hypot(*x[:2]), jnp.sinc(x)),
    "reductions": lambda x, i: (
        x.sum(),
        x.mean(0),
        x.max(1),
        x.min(),
        i.prod(),
        (x > 0).sum(),
        (x > 0).any(0),
        i.all(),
    ),
    "searches": lambda x, i: (x.argmax(1), i.argmin(), jnp.sort(x, 0), jnp.argsort(i % 2), *lax.top_k(x, 2)),
    "running": lambda x, i: (x.cumsum(0), i.cumprod(), lax.cummax(x, 1, reverse=True), lax.cummin(i)),
    "shapes": lambda x, i: (x.T, x.reshape(2, 6), x[::-1, ::2], x[:, None], jnp.tile(i, 2), *jnp.split(x, [1]), *x),
    "joining": lambda x, i: (
        jnp.stack([x, x], 1),
        jnp.vstack([x, x]),
        jnp.pad(x, 1, constant_values=7),
        jnp.roll(i, 2),
    ),
    "constants": lambda x, i: (jnp.eye(3), jnp.arange(4), jnp.asarray(TABLE), jnp.float32(-np.inf), jnp.zeros((2, 0))),
    "products": lambda x, i: (x @ x.T, x[0] @ x[1], jnp.einsum("ij,ik->ikj", x, x), jnp.einsum("ij,kj->j", x, x)),
    "slices": lambda x, i: (x[i[0]], lax.dynamic_slice(x, i[3:], (2, 2)), lax.dynamic_update_slice(x, x[:2], i[:2])),
    "gathers": lambda x, i: (
        x[i],
        x[:, i],
        x[i, i],
        x[i[:, None], i],
        jnp.take(x, i, 0),
        x.at[i].get(fill_value=-3, mode="fill"),
    ),
    "batched gathers": lambda x, i: (jnp.take_along_axis(x, i[:4, None] % 3, 1), jax.vmap(lambda r, k: r[k])(x, i[:4])),
    "scatters": lambda x, i: (
        x.at[i].add(1),
        x.at[1, 2].set(9),
        x.at[:, i].max(0),
        x.at[i].mul(2),
        x.at[i].min(0, mode="clip"),
    ),
    "bits": lambda x, i: (i << 3, lax.shift_right_logical(i, 3), lax.bitcast_convert_type(x, int)),
    "draws": lambda x, i: (
        jax.random.uniform(jax.random.fold_in(KEY, i[1]), (2, 3)),
        jax.random.normal(jax.random.split(KEY, 3)[2], (50,)),
        jax.random.randint(jax.random.key(i[3]), (9,), -3, 1000),
        jax.random.permutation(jax.random.PRNGKey(i[4]), i),
        jax.random.categorical(KEY, x),
        jax.vmap(jax.random.bernoulli)(jax.random.split(KEY, 20)),
    ),
    "scan": lambda x, i: lax.scan(lambda c, row: (c * x[0] + row, c.sum()), x[1], x, reverse=True),
    "swapping carry": lambda x, i: lax.fori_loop(0, 3, lambda _, c: (c[1], c[0] + 1), (x, -x)),
    "fixed point": lambda x, i: [lax.fori_loop(0, 9, lambda _, c: jnp.minimum(c + 1, x[0] * 2), x)],
    "pause in a loop": lambda x, i: [lax.fori_loop(0, 9, lambda k, c: jnp.where(k < 5, c, c + 1), x)],
    "counter of a loop": lambda x, i: lax.fori_loop(0, 9, lambda _, c: (abs(c[0]), c[1] + 1), (x, i)),
    "nested loops": lambda x, i: [
        lax.fori_loop(0, 3, lambda k, a: lax.fori_loop(0, 2, lambda _, b: b + jnp.sin(a) * x * k, a) + jnp.sin(a), x)
    ],
    "both branches": lambda x, i: (lax.cond(i[1] > 0, lambda: jnp.sin(x), lambda: -jnp.sin(x)), jnp.sin(x)),
    "while": lambda x, i: [lax.while_loop(lambda y: y.sum() < 50 + i[0], lambda y: y * 2 + x[0, 0] ** 2, abs(x))],
    "cond": lambda x, i: (lax.cond(i[0] > 0, jnp.sin, jnp.cos, x), lax.switch(i[3], [jnp.sin, jnp.cos, jnp.tanh], x)),
}


def translated(function, *examples):
    def traced(x, i):
        return tuple(function(x, i))

    translator, names = Translator(), vars(ops) | vars(draws)
    translator.add(traced, *examples)
    exec(translator.source(), names)
    return np.errstate(all="ignore")(names["traced"])  # as in a script


@pytest.mark.parametrize("name", CASES)
def test_numpy_gives_what_jax_gives(name):
    x, i = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32), np.array([1, -1, 1, 7, -5], np.int32)
    results = translated(CASES[name], x, i)(x, i)
    for actual, expected in zip(results, jax.jit(CASES[name])(x, i), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def test_nothing_is_evaluated_more_often_than_it_need_be(monkeypatch):
    def function(x, i):
        def body(_, c):
            return jnp.minimum(jnp.floor(c) + 1, 2 + 0 * jnp.sin(x))

        return [lax.fori_loop(0, 50, body, jnp.zeros_like(x)), jnp.cos(x) + jnp.cos(x), x + jnp.tan(jnp.ones(2))]

    x, calls = np.ones(2, np.float32), []
    ours = translated(function, x, x)
    for real in (np.floor, np.sin, np.cos, np.tan):
        monkeypatch.setattr(np, real.__name__, lambda x, real=real: (calls.append(real.__name__), real(x))[1])
    assert ours(x, x)[0].tolist() == [2, 2]
    assert sorted(calls) == ["cos", "floor", "floor", "floor", "sin"]


def test_an_unknown_operation_is_named_with_its_line():
    def rule(x, i):
        return [jnp.fft.fft(x)]

    with pytest.raises(
        CoveyError, match=rf"operation fft, used at .*test_translate.py:{rule.__code__.co_firstlineno + 1}"
    ):
        translated(rule, jnp.ones(4), jnp.ones(4))


def test_another_kind_of_key_is_refused_only_if_it_is_used():
    key = jax.random.key(0, impl="rbg")
    assert translated(lambda x, i: [(jax.random.normal(key), x)[1]], np.ones(1), np.ones(1))(5, 6) == (5,)
    with pytest.raises(CoveyError, match=r"threefry.*test_translate.py"):
        translated(lambda x, i: [x + jax.random.normal(key)], np.ones(1), np.ones(1))
