"""Layers whose forward and backward passes run in C++. Only training uses them."""

import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from covey.nets.kernel import calls
from covey.nets.layers import GRU, Dense, DenseBlock, Hidden, LayerNorm, MatVec, MinGRU, Sequences

MAX_WEIGHTS = 128 * 128  # in one matrix. On larger matrices XLA catches up, and it can use several threads

Tree = TypeVar("Tree")


def why_unavailable() -> str | None:
    """The reason that the kernel cannot run here, or None if it can. The first call builds it."""
    return calls.LIBRARY.why_unavailable()


class NativeDense(Dense):
    def __init__(self, layer: Dense) -> None:
        self.weight, self.bias = layer.weight, layer.bias

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return _dense(x, self, None, relu=False)


class NativeDenseBlock(DenseBlock):
    def __init__(self, block: DenseBlock) -> None:
        self.layers, self.norms = block.layers, block.norms

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = _dense(x, layer, norm, relu=True)
        return x


class NativeMatVec(MatVec):
    def __init__(self, _: MatVec) -> None: ...

    def __call__(self, matrices: Float[Array, "*batch outputs width"], x: Hidden) -> Float[Array, "*batch outputs"]:
        rows = jnp.broadcast_to(x, matrices.shape[:-2] + matrices.shape[-1:]).reshape(-1, matrices.shape[-1])
        return calls.matvec(matrices.reshape(-1, *matrices.shape[-2:]), rows).reshape(matrices.shape[:-1])


class NativeGRU(GRU):
    def __init__(self, gru: GRU) -> None:
        self.from_input, self.from_hidden, self.candidate_bias = gru.from_input, gru.from_hidden, gru.candidate_bias

    def __call__(self, hidden: Hidden, x: Hidden) -> Hidden:
        return self.unroll(hidden, x[None], jnp.zeros((1, *x.shape[:-1]), bool))[0]

    def unroll(self, hidden: Hidden, xs: Sequences, first: Bool[Array, " time *batch"]) -> Sequences:
        reset, keep, candidate = self.from_input
        states = calls.gru(
            *_flat(hidden, xs, first),
            jnp.stack([candidate.weight, reset.weight, keep.weight]),
            jnp.stack(self.from_hidden),
            jnp.stack([candidate.bias, reset.bias, keep.bias, self.candidate_bias]),
        )
        return states.reshape(xs.shape)


class NativeMinGRU(MinGRU):
    def __init__(self, gru: MinGRU) -> None:
        self.keep, self.candidate = NativeDense(gru.keep), NativeDense(gru.candidate)

    def __call__(self, hidden: Hidden, x: Hidden) -> Hidden:
        return self.unroll(hidden, x[None], jnp.zeros((1, *x.shape[:-1]), bool))[0]

    def unroll(self, hidden: Hidden, xs: Sequences, first: Bool[Array, " time *batch"]) -> Sequences:
        rows, start, first = _flat(hidden, xs, first)
        return calls.mingru(self.keep(rows), self.candidate(rows), start, first).reshape(xs.shape)


NATIVE: dict[type, type] = {
    Dense: NativeDense,
    DenseBlock: NativeDenseBlock,
    MatVec: NativeMatVec,
    GRU: NativeGRU,
    MinGRU: NativeMinGRU,
}


def accelerated(tree: Tree) -> Tree:
    """Return the tree with its small layers replaced by C++ ones, if the kernel is available. Its leaves are kept."""

    def swap(node: Any) -> Any:
        if type(node) in NATIVE and all(math.prod(x.shape[-2:]) <= MAX_WEIGHTS for x in jax.tree.leaves(node)):
            return NATIVE[type(node)](node)
        return node

    return tree if why_unavailable() else jax.tree.map(swap, tree, is_leaf=lambda node: type(node) in NATIVE)


def _flat(hidden: Hidden, xs: Sequences, first: Bool[Array, " time *batch"]) -> tuple[Array, Array, Array]:
    """Flatten the batch axes of the inputs, the initial hidden state and the episode-start flags."""
    time, *_, width = xs.shape
    return (
        xs.reshape(time, -1, width),
        jnp.broadcast_to(hidden, xs.shape[1:]).reshape(-1, width).astype(float),
        jnp.broadcast_to(first, xs.shape[:-1]).reshape(time, -1).astype(bool),
    )


def _dense(x: Float[Array, "*batch inputs"], layer: Dense, norm: LayerNorm | None, relu: bool) -> Array:
    inputs, outputs = layer.weight.shape
    affine = jnp.stack([norm.gain, norm.bias]) if norm else jnp.zeros((0, outputs))
    rows = x.reshape(-1, x.shape[-1]).astype(float)
    if x.shape[-1] != inputs:  # the C++ trusts the shapes that it is given
        raise TypeError(f"A dense layer of {inputs} inputs was given {list(x.shape)}.")
    y: Any = calls.dense(relu, rows, layer.weight, layer.bias, affine)
    return y.reshape(*x.shape[:-1], outputs)
