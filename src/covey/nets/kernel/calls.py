"""The C++ passes as differentiable JAX functions. Their definitions are in `layers.py`."""

from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from covey.native.targets import Library

LAYERS = ("dense", "matvec", "gru", "mingru")
LIBRARY = Library(Path(__file__).parent, tuple(f"{x}_{way}" for x in LAYERS for way in ("forward", "backward")))

Rows = Float[Array, "rows outputs"]
Sequences = Float[Array, "time batch width"]
Gates = Float[Array, "3 width width"]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def dense(
    relu: bool,
    x: Float[Array, "rows inputs"],
    weight: Float[Array, "inputs outputs"],
    bias: Float[Array, " outputs"],
    norm: Float[Array, "2_or_0 outputs"],
) -> Rows:
    """`norm` has a layer norm's gain and bias, or no rows if there is none."""
    return _dense(relu, 0, x, weight, bias, norm)[0]


def _dense(relu: bool, kept_rows: int, x: Array, weight: Array, bias: Array, norm: Array) -> Any:
    shapes = (len(x), len(bias)), (kept_rows, len(bias)), (kept_rows,)
    return _call("dense_forward", shapes, x, weight, bias, norm, relu=relu)


def _dense_forward(relu: bool, *primals: Any) -> tuple[Rows, tuple]:
    x, weight, bias, norm = (primal.value for primal in primals)
    y, *kept = _dense(relu, len(x) if len(norm) else 0, x, weight, bias, norm)
    # A first layer needs no gradient for its inputs. Only the shape of a residual can tell the backward pass so.
    wanted = jnp.zeros((len(x) if primals[0].perturbed else 0, 0))
    return y, (wanted, x, weight, norm, y if relu else y[:0], *kept)


def _dense_backward(relu: bool, residuals: tuple, dy: Rows) -> tuple:
    wanted, _, weight, norm, *_ = residuals
    shapes = (len(wanted), len(weight)), weight.shape, weight.shape[1:], norm.shape
    dx, *others = _call("dense_backward", shapes, _instantiated(dy), *residuals[1:])
    return dx if len(wanted) else None, *others


dense.defvjp(_dense_forward, _dense_backward, symbolic_zeros=True)


@jax.custom_vjp
def matvec(matrices: Float[Array, "rows outputs inputs"], x: Float[Array, "rows inputs"]) -> Rows:
    return _call("matvec_forward", (matrices.shape[:-1],), matrices, x)[0]


def _matvec_backward(primals: tuple, dy: Rows) -> tuple:
    return tuple(_call("matvec_backward", tuple(x.shape for x in primals), *primals, dy))


matvec.defvjp(lambda *primals: (matvec(*primals), primals), _matvec_backward)


@jax.custom_vjp
def gru(
    xs: Sequences,
    start: Float[Array, "batch width"],
    first: Bool[Array, "time batch"],
    from_input: Gates,
    from_hidden: Gates,
    biases: Float[Array, "4 width"],
) -> Sequences:
    """The weights are in the order that `gru.cc` describes."""
    return _call("gru_forward", (xs.shape, (0, *xs.shape)), xs, start, first, from_input, from_hidden, biases)[0]


def _gru_forward(xs: Sequences, *others: Array) -> tuple[Sequences, tuple]:
    states, gates = _call("gru_forward", (xs.shape, (4, *xs.shape)), xs, *others)
    return states, (xs, *others[:-1], states, gates)


def _gru_backward(residuals: tuple, dstates: Sequences) -> tuple:
    xs, start, _, weights, *_ = residuals
    shapes = xs.shape, start.shape, weights.shape, weights.shape, (4, xs.shape[-1])
    dxs, dstart, *dweights = _call("gru_backward", shapes, *residuals, dstates)
    return dxs, dstart, None, *dweights


gru.defvjp(_gru_forward, _gru_backward)


@jax.custom_vjp
def mingru(
    keep: Sequences, candidate: Sequences, start: Float[Array, "batch width"], first: Bool[Array, "time batch"]
) -> Sequences:
    return _call("mingru_forward", (keep.shape,), keep, candidate, start, first)[0]


def _mingru_forward(*primals: Array) -> tuple[Sequences, tuple]:
    states = mingru(*primals)
    return states, (*primals, states)


def _mingru_backward(residuals: tuple, dstates: Sequences) -> tuple:
    return *_call("mingru_backward", tuple(x.shape for x in residuals[:3]), *residuals, dstates), None


mingru.defvjp(_mingru_forward, _mingru_backward)


def _instantiated(cotangent: Any) -> Array:
    return jnp.zeros(cotangent.shape) if isinstance(cotangent, jax.custom_derivatives.SymbolicZero) else cotangent


def _call(name: str, shapes: tuple[tuple[int, ...], ...], *arrays: Array, **attributes: Any) -> Any:
    """Under `vmap` the kernel is called once for each batch element, because each may have its own weights."""
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    return jax.ffi.ffi_call(LIBRARY.target(name), results, vmap_method="sequential")(*arrays, **attributes)
