"""Every rule against JAX, on seeded mixtures of edge values and ordinary ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from covey import CoveyError
from covey.codegen import draws, ops, rules
from covey.codegen.translate import Translator

DRAWS, SHAPE = 60, (4, 6)
# No subnormal number is here: XLA flushes them to zero on a CPU.
SIZES = [0, 1e-15, 0.49999997, 0.5, 1, 1.5, 2.5, 25, 80, 200, 256, 8388609, 2**31, 2**32, 1e15, np.inf, np.nan]
FLOATS = np.array([*SIZES, *np.negative(SIZES)], np.float32)
WHOLE = np.array([0, 1, -1, 2, 3, 4, 6, -4, -7, 31, 32, 33, 255, 2**31 - 1, -(2**31)], np.int32)


def primitive(name, definition):
    """JAX 0.11 writes some functions in terms of these, and JAX 0.10 does not have them."""
    made = Primitive(name)
    made.def_abstract_eval(lambda x, *_: x)
    mlir.register_lowering(made, mlir.lower_fun(definition, multiple_results=False))
    return made.bind


fmuladd = primitive("fmuladd", lambda a, b, c: a * b + c)
polynomial = primitive("polynomial", lambda x, a, b, c: a + b * x + c * x**2)


def tame(x):
    """Small whole numbers, inf and NaN, whose sums and products are the same in any order."""
    return jnp.where(jnp.isfinite(x), jnp.round(jnp.clip(x, -3, 3)), x)


def matrices(x):
    """Two that are far from singular, and need their rows swapped."""
    return jnp.sin(jnp.nan_to_num(tame(x), posinf=4, neginf=5))[:3].reshape(2, 3, 3) + 5 * jnp.eye(3)[::-1]


def key(i):
    return jax.random.key(i[0, 0])


def edges(y):
    return jnp.sort(y.ravel()[:7])


# Each takes two arrays of floats and two of integers.
CASES = {
    "arithmetic": lambda x, y, i, j: (x + y, x - y, x * y, x / y, -x, lax.rem(x, y), x % y, abs(x), jnp.sign(x)),
    "powers": lambda x, y, i, j: (x**y, tame(x) ** (i % 9 - 4), x**2, x**-1, x**0, i**3, jnp.square(x), lax.rsqrt(x)),
    "fused": lambda x, y, i, j: (
        fmuladd(tame(x), tame(y), tame(x)),
        polynomial(matrices(x).round(), *[matrices(y).round()] * 3),
        jax.grad(lambda x: (x * x).sum())(x),
    ),
    "whole numbers": lambda x, y, i, j: (i + j, i - j, i * j, -i, abs(i), i // j, i % j, lax.div(i, j), lax.rem(i, j)),
    "unsigned": lambda x, y, i, j: [f(i.astype("uint32"), j.astype("uint32")) for f in (lax.div, lax.rem, lax.sub)],
    "scalars": lambda x, y, i, j: (i[0, 0] // j[0, 0], i[0, 0] % 0, i // 0, x[0, 0].astype(int), lax.round(x[0, 0])),
    "casts": lambda x, y, i, j: [
        a.astype(dtype) for a in (x, i, x > 0) for dtype in ("int32", "uint32", "int8", "uint8", bool, "float16", float)
    ],
    "functions": lambda x, y, i, j: [getattr(lax, name)(x) for name in rules.ELEMENTARY.split() if name != "atan2"],
    "more functions": lambda x, y, i, j: (lax.atan2(x, y), lax.erf_inv(x), lax.logistic(x), jax.nn.softplus(x)),
    "small chances": lambda x, y, i, j: [jnp.log(jax.nn.sigmoid(-jnp.clip(abs(x), 1, 80)))],
    "rounding": lambda x, y, i, j: (jnp.round(x), lax.round(x), jnp.floor(x), jnp.ceil(x)),
    "comparisons": lambda x, y, i, j: [
        f(a, b)
        for a, b in ((x, y), (i, j))
        for f in (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.eq_to_p.bind, lax.lt_to_p.bind, lax.le_to_p.bind)
    ],
    "limits": lambda x, y, i, j: (lax.max(x, y), lax.min(x, y), lax.clamp(x, y, x[::-1]), lax.clamp(i, j, i[::-1])),
    "choices": lambda x, y, i, j: (jnp.where(jnp.isfinite(x), x, y), lax.select_n(i, x, y, -x), jnp.diagonal(x[:, :4])),
    "bits": lambda x, y, i, j: (
        *(i & j, i | j, i ^ j, ~i, ~(x > 0), i << j, lax.shift_right_logical(i, j)),
        *(lax.bitcast_convert_type(x, int), lax.bitcast_convert_type(i, "uint8")),
    ),
    "reductions": lambda x, y, i, j: [
        f(a, axis=0) for a in (tame(x), i, x > 0) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.any, jnp.all)
    ],
    "empty axes": lambda x, y, i, j: [
        *(f(a[:0], axis=0, initial=a[0, 0]) for a in (x, i, x > 0) for f in (jnp.min, jnp.max)),
        *(f(x[:0], axis=0) for f in (jnp.sum, jnp.prod, jnp.any, jnp.all, jnp.sort, jnp.cumsum)),
        *(lax.erf_inv(x[:0]), x[i[:0]], x.at[i[:0]].add(1), x[:, :0] @ y[:0], *lax.top_k(x, 0)),
    ],
    "running": lambda x, y, i, j: [
        f(a, 1, reverse)
        for a, reverse in ((tame(x), False), (i, True))
        for f in (lax.cumsum, lax.cumprod, lax.cummin, lax.cummax)
    ],
    "orders": lambda x, y, i, j: (
        *(x.argmax(0), x.argmin(1), i.argmax(), jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True)),
        *(*lax.sort((tame(x), i, y), 0, num_keys=2), *lax.top_k(x, 4), *lax.top_k(i, 3)),
    ),
    "searches": lambda x, y, i, j: (
        *(jnp.searchsorted(edges(y), x, side) for side in ("left", "right")),
        *(jnp.searchsorted(edges(j), i, method=method) for method in ("sort", "compare_all")),
        jnp.digitize(x, edges(y)),
    ),
    "tables": lambda x, y, i, j: (
        jnp.interp(x, jnp.arange(-2.0, 4), tame(y[0])),
        jnp.histogram(x, edges(y))[0],
        *jnp.histogram(x, 4, (-2, 2)),
    ),
    "shapes": lambda x, y, i, j: (
        *(x.T, x.reshape(3, 8), lax.reshape(x, (24,), (1, 0)), x[::-1, 1::2], x[:1].squeeze(), jnp.tile(x, (2, 1))),
        *(jnp.stack([x, y], 1), jnp.vstack([x, y]), *jnp.unstack(x), *jnp.split(x, [0, 1]), jnp.indices(SHAPE)),
        *(jnp.pad(x, 1, constant_values=y[0, 0]), jnp.broadcast_to(x[0], (2, *SHAPE))),
    ),
    "products": lambda x, y, i, j: (
        *(tame(x) @ tame(y).T, i @ j.T, tame(x) @ (j % 5).T, (x > 0) @ (y > 0).T),
        jnp.matmul(i.astype("int8"), j.astype("int8").T, preferred_element_type=int),
    ),
    "slices": lambda x, y, i, j: (lax.dynamic_slice(x, i[0, :2], (2, 3)), lax.dynamic_update_slice(x, y[:2], j[0, :2])),
    "gathers": lambda x, y, i, j: (
        *(x[i], x[i, j], x[:, j], x[i.astype("uint32")], jnp.take(x, i), jnp.take(j, i), jnp.take(x > 0, i)),
        jnp.take_along_axis(x, i, 1),
    ),
    "scatters": lambda x, y, i, j: (
        *(x.at[i[0, 0]].set(y[0]), x.at[i, j].min(y), x.at[i, j].max(y, mode="clip"), i.at[j[:, 0]].add(j)),
        *(tame(x).at[i, j].add(tame(y)), tame(x).at[i, j].mul(tame(y))),
    ),
    "linear algebra": lambda x, y, i, j: (
        *(jnp.linalg.solve(matrices(x), matrices(y)), jnp.linalg.solve(matrices(x)[0], jnp.ones(3))),
        *(jnp.linalg.inv(matrices(x)), *jnp.linalg.slogdet(matrices(x)), *lax.linalg.lu(matrices(x)[0, :, :2])),
        jnp.isfinite(jnp.linalg.solve(matrices(x)[0].at[:, 1].set(0), jnp.ones(3))).all(),
        jnp.isfinite(jnp.linalg.solve(matrices(x)[0].at[1, 1].set(np.nan), jnp.ones(3))).all(),
    ),
    "triangles": lambda x, y, i, j: [
        lax.linalg.triangular_solve(matrices(x)[:, ::-1], matrices(y), left_side=left, lower=lower, transpose_a=turned)
        for left, lower, turned in np.array(list(np.ndindex(2, 2, 2)), bool).tolist()
    ],
    "draws": lambda x, y, i, j: (
        jax.random.key_data(jax.random.split(jax.random.fold_in(key(i), j[0, 0]))),
        jax.random.bits(jax.random.wrap_key_data(i[0, :2].astype("uint32")), (3,), "uint8"),
        jax.random.randint(key(i), SHAPE, i, j),
    ),
    "weighted draws": lambda x, y, i, j: [
        jax.random.choice(key(i), 6, (3,), replace, p=abs(j[0] % 4) / 4) for replace in (True, False)
    ],
}
# A sum that cancels keeps the rounding of its terms. Everything else must be right in its own last digits.
SLACK = {"linear algebra": 1e-5, "triangles": 1e-5, "tables": 1e-6}


def operands(rng):
    """The share of edge values varies, so that not every reduction meets a NaN."""
    share = rng.uniform()
    floats = np.where(rng.random((2, *SHAPE)) < share, rng.choice(FLOATS, (2, *SHAPE)), rng.normal(size=(2, *SHAPE)))
    whole = np.where(rng.random((2, *SHAPE)) < share, rng.choice(WHOLE, (2, *SHAPE)), rng.integers(-2, 7, (2, *SHAPE)))
    return *floats.astype(np.float32), *whole.astype(np.int32)


def translated(function, *examples):
    def traced(x, y, i, j):
        return tuple(function(x, y, i, j))

    translator, names = Translator(), vars(ops) | vars(draws)
    translator.add(traced, *examples)
    exec(translator.source(), names)
    return np.errstate(all="ignore")(names["traced"])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.grid
def test_numpy_gives_what_jax_gives_on_edge_values(name):
    rng = np.random.default_rng(0)
    ours, theirs = translated(CASES[name], *operands(rng)), jax.jit(CASES[name])
    for _ in range(DRAWS):
        given = operands(rng)
        for index, (actual, expected) in enumerate(zip(ours(*given), jax.device_get(theirs(*given)), strict=True)):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), f"result {index}"
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, 2e-5, SLACK.get(name, 2e-38), err_msg=f"result {index}")
            else:
                np.testing.assert_array_equal(actual, expected, f"result {index}")


def test_every_rule_has_a_case(monkeypatch):
    used = set()

    def expression(equation, operands):
        used.add(equation.primitive.name)
        return rules.expression(equation, operands)

    monkeypatch.setattr("covey.codegen.translate.expression", expression)
    for case in CASES.values():
        translated(case, *operands(np.random.default_rng(0)))
    assert used == {*rules.TEMPLATES, *rules.RULES}
    assert used >= rules.ROUNDED


@pytest.mark.parametrize(
    "function",
    [lambda x, y, i, j: [(x.astype(jnp.bfloat16) * 2).astype(float)], lambda x, y, i, j: [np.ones(2, jnp.bfloat16)]],
)
def test_a_type_that_numpy_lacks_is_refused(function):
    with pytest.raises(CoveyError, match=r"type bfloat16.*use float32"):
        translated(function, *operands(np.random.default_rng(0)))
