"""Each of JAX's primitives in terms of a `Graph`'s operations."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.extend.core import Literal

from covey.fusion.graph import BINARY, ONE, UNARY, Graph, Ids, Unsupported

Rule = Callable[..., Any]  # takes the graph, the operands' ids, and the primitive's parameters as keywords

CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
EXACT_INTEGERS = 2**24  # a float32 holds every integer up to this
NOT_FOR_INTEGERS = {"mul", "div", "square", "integer_pow", "dot_general", "and", "or", "not"}


def lower(graph: Graph, jaxpr: Any, constants: Sequence[Ids], arguments: Sequence[Ids]) -> list[Ids]:
    """Add a jaxpr's operations to the graph, and return the ids of its results."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(atom: Any) -> Ids:
        check_type(atom.aval.dtype)
        return _constant(graph, atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, list(map(read, equation.invars))
        if name in CALLS:
            inner = equation.params[CALLS[name]]
            results = lower(graph, inner.jaxpr, [_constant(graph, x) for x in inner.consts], operands)
        elif name not in RULES:
            raise Unsupported(f"the primitive {name}")
        elif (result := equation.outvars[0].aval).dtype == np.int32 and name in NOT_FOR_INTEGERS:
            raise Unsupported(f"the primitive {name}, for integers")
        else:
            types = {"old_dtype": equation.invars[0].aval.dtype} if operands else {}
            results = RULES[name](graph, *operands, **equation.params | types | {"shape": result.shape})
            results = results if isinstance(results, list) else [results]
        known.update(zip(equation.outvars, map(np.asarray, results), strict=True))
    return list(map(read, jaxpr.outvars))


def check_type(dtype: Any) -> None:
    if dtype.name not in ("float32", "int32", "bool"):
        raise Unsupported(f"the type {dtype}")


def _constant(graph: Graph, value: Any) -> Ids:
    if np.asarray(value).dtype.kind == "i" and np.abs(value, dtype=float).max(initial=0) > EXACT_INTEGERS:
        raise Unsupported(f"the integer {value}")
    return graph.constant(value)


def _same(name: str) -> Rule:
    return lambda graph, *operands, **_: graph.apply(name, *operands)


def _composed(function: Callable[..., Ids]) -> Rule:
    """A rule that has no use for parameters, and is given the graph's `apply`."""
    return lambda graph, *operands, **_: function(graph.apply, *operands)


def _last(x: Ids, axes: Sequence[int]) -> Ids:
    """Join these axes into one, which comes last."""
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, math.prod(x.shape[axis] for axis in axes))


def _extreme(name: str, of_none: float, graph: Graph, x: Ids, axes: Sequence[int], **_: Any) -> Ids:
    x = _last(x, axes)
    while (half := x.shape[-1] // 2) > 0:
        x = np.concatenate([graph.apply(name, x[..., :half], x[..., half : 2 * half]), x[..., 2 * half :]], axis=-1)
    return x[..., 0] if x.shape[-1] else graph.constant(np.full(x.shape[:-1], of_none))


def _place_of_extreme(name: str, graph: Graph, x: Ids, axes: Sequence[int], **_: Any) -> Ids:
    """As in XLA, the first of equals wins, and a NaN beats any number."""
    x, apply = _last(x, axes), graph.apply
    best = apply("max", apply("eq", x, _extreme(name, 0, graph, x, [x.ndim - 1])[..., None]), apply("ne", x, x))
    return _extreme(
        "min", 0, graph, apply("select", best, np.inf, graph.constant(np.arange(x.shape[-1]))), [x.ndim - 1]
    )


def _convert(graph: Graph, x: Ids, new_dtype: np.dtype, old_dtype: np.dtype, **_: Any) -> Ids:
    if (old_dtype, new_dtype) == (np.float32, np.int32):
        raise Unsupported("turning a float into an integer")
    return graph.apply("ne", x, 0) if new_dtype == np.bool_ != old_dtype else x


def _select(graph: Graph, which: Ids, *cases: Ids, **_: Any) -> Ids:
    if len(cases) != 2:
        raise Unsupported(f"a choice among {len(cases)} cases")
    return graph.apply("select", which, *cases)


def _power(graph: Graph, x: Ids, y: int, **_: Any) -> Ids:
    if y < 0:
        return graph.apply("div", 1, _power(graph, x, -y))
    return reduce(partial(graph.apply, "mul"), [x] * y) if y else np.full_like(x, ONE)


def _round(graph: Graph, x: Ids, rounding_method: Any, **_: Any) -> Ids:
    if rounding_method.name != "TO_NEAREST_EVEN":
        raise Unsupported("rounding away from zero")
    return graph.apply("round", x)


def _broadcast(_: Graph, x: Ids, shape: tuple[int, ...], broadcast_dimensions: Sequence[int], **others: Any) -> Ids:
    return np.broadcast_to(np.expand_dims(x, [x for x in range(len(shape)) if x not in broadcast_dimensions]), shape)


def _slice(_: Graph, x: Ids, start_indices: Any, limit_indices: Any, strides: Any, **others: Any) -> Ids:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(_: Graph, x: Ids, value: Ids, shape: tuple[int, ...], padding_config: Any, **others: Any) -> Ids:
    places = [low + np.arange(size) * (gap + 1) for size, (low, _, gap) in zip(x.shape, padding_config, strict=True)]
    inside = [(at >= 0) & (at < size) for at, size in zip(places, shape, strict=True)]
    padded = np.full(shape, value)
    padded[np.ix_(*map(np.compress, inside, places))] = x[np.ix_(*inside)]
    return padded


def _dot(graph: Graph, left: Ids, right: Ids, shape: tuple[int, ...], dimension_numbers: Any, **_: Any) -> Ids:
    def matrices(x: Ids, summed: Sequence[int], batch: Sequence[int]) -> Ids:
        groups = batch, [axis for axis in range(x.ndim) if axis not in (*batch, *summed)], summed
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        return x.transpose([axis for group in groups for axis in group]).reshape(sizes)

    lefts, rights = map(matrices, (left, right), *dimension_numbers)
    return np.array([graph.product(a, b.T) for a, b in zip(lefts, rights, strict=True)], int).reshape(shape)


RULES: dict[str, Rule] = {
    **{name: _same(name) for name in (*UNARY, *BINARY)},
    **{name: lambda _, x, **others: x for name in ("copy", "stop_gradient", "name", "reshard")},
    "add_any": _same("add"),
    "and": _same("min"),
    "or": _same("max"),
    "not": _composed(lambda f, x: f("sub", 1, x)),
    "neg": _composed(lambda f, x: f("mul", x, -1)),
    "gt": _composed(lambda f, a, b: f("lt", b, a)),
    "ge": _composed(lambda f, a, b: f("le", b, a)),
    "sign": _composed(lambda f, x: f("select", f("lt", 0, x), f("select", f("lt", x, 0), x, -1), 1)),
    "floor": _composed(lambda f, x: f("sub", f("round", x), f("lt", x, f("round", x)))),
    "square": _composed(lambda f, x: f("mul", x, x)),
    "rsqrt": _composed(lambda f, x: f("div", 1, f("sqrt", x))),
    "expm1": _composed(lambda f, x: f("sub", f("exp", x), 1)),
    "log1p": _composed(lambda f, x: f("log", f("add", x, 1))),
    "atanh": _composed(lambda f, x: f("mul", 0.5, f("log", f("div", f("add", 1, x), f("sub", 1, x))))),
    "is_finite": _composed(lambda f, x: f("lt", f("abs", x), np.inf)),
    "clamp": _composed(lambda f, low, x, high: f("min", f("max", low, x), high)),
    "integer_pow": _power,
    "round": _round,
    "select_n": _select,
    "convert_element_type": _convert,
    "reduce_sum": lambda graph, x, axes, **_: graph.sum(_last(x, axes)),
    "reduce_max": partial(_extreme, "max", -np.inf),
    "reduce_min": partial(_extreme, "min", np.inf),
    "reduce_or": partial(_extreme, "max", 0),
    "reduce_and": partial(_extreme, "min", 1),
    "argmax": partial(_place_of_extreme, "max"),
    "argmin": partial(_place_of_extreme, "min"),
    "dot_general": _dot,
    "iota": lambda graph, shape, dimension, **_: graph.constant(np.indices(shape)[dimension]),
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "reshape": lambda _, x, shape, dimensions, **others: x.transpose(dimensions or range(x.ndim)).reshape(shape),
    "squeeze": lambda _, x, shape, **others: x.reshape(shape),
    "transpose": lambda _, x, permutation, **others: x.transpose(permutation),
    "rev": lambda _, x, dimensions, **others: np.flip(x, dimensions),
    "tile": lambda _, x, reps, **others: np.tile(x, reps),
    "concatenate": lambda _, *parts, dimension, **others: np.concatenate(parts, dimension),
    "stack": lambda _, *parts, axis, **others: np.stack(parts, axis),
    "unstack": lambda _, x, axis, **others: list(np.moveaxis(x, axis, 0)),
    "split": lambda _, x, sizes, axis, **others: np.split(x, np.cumsum(sizes)[:-1], axis),
}
