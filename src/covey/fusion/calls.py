"""The interpreter as differentiable JAX functions."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_jaxpr
from jax.custom_derivatives import SymbolicZero
from jax.tree_util import Partial
from jaxtyping import Array

from covey.fusion import passes
from covey.fusion.graph import Graph, Ids, Unsupported
from covey.fusion.lowering import check_type, lower
from covey.fusion.passes import Pass
from covey.fusion.program import TILE, Program, encode
from covey.native.targets import Library

Tree = TypeVar("Tree")
Batch = tuple[int, ...] | None

LIBRARY = Library(Path(__file__).with_name("kernel"), ("interpret",))
_ENABLED = ContextVar("fusion", default=False)


@contextmanager
def enabled(wanted: bool = True) -> Iterator[None]:
    """Fuse what is traced inside this block, if the kernel can run here. Its first use builds the kernel.

    Fused calls have no forward-mode or second derivative, and cannot be exported.
    """
    token = _ENABLED.set(wanted and not LIBRARY.why_unavailable())
    try:
        yield
    finally:
        _ENABLED.reset(token)


def rowwise(function: Callable[..., Tree], batch: Batch, *arguments: Any) -> Tree:
    """Call a function that takes any batch shape, and in which no row depends on another.

    Every array in its arguments has the leading axes `batch`. It may close over arrays that all rows share. If
    `batch` is None it is simply called, and the calls inside it are fused.
    """
    return _fused(lambda _, row: ((), function(*row)), (), arguments, batch, 0, lambda: function(*arguments))


def scan(step: Callable, batch: Batch, carry: Any, xs: Any, otherwise: Callable[[], Tree]) -> Tree:
    """The stacked outputs of `jax.lax.scan`, for a `step` such as `rowwise` takes. `otherwise` computes them in XLA."""
    return _fused(step, carry, xs, batch, 1, otherwise)


def _fused(step: Callable, carry: Any, xs: Any, batch: Batch, time_axes: int, otherwise: Callable) -> Any:
    def one_row(tree: Any, axes: int) -> Any:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[axes:], x.dtype), tree)

    if not _ENABLED.get() or batch is None or 0 in batch:
        return otherwise()
    with enabled(False):  # a fused part is now just a part of this function
        rows = one_row(carry, len(batch)), one_row(xs, time_axes + len(batch))
        traced, (_, outputs) = jax.make_jaxpr(step, return_shape=True)(*rows)
    carry, xs = jax.tree.leaves(carry), jax.tree.leaves(xs)
    leading = (*xs[0].shape[:time_axes], *batch)
    steps = math.prod(xs[0].shape[:time_axes]) if any(x.size for x in carry) else 1  # or time steps are just more rows
    returned = traced.jaxpr.outvars[len(carry) :]
    distinct = {id(x): x for x in returned}  # a recurrent state is often the embedding too
    jaxpr = traced.jaxpr.replace(outvars=[*traced.jaxpr.outvars[: len(carry)], *distinct.values()])
    loop = Loop(jaxpr, len(carry), steps, math.prod(leading) // steps)
    try:
        graph, forward = loop.lowered()
        function = jax.custom_vjp(partial(_run, forward, loop.encoded(graph, forward), loop))
    except Unsupported as error:
        logging.getLogger("covey").debug(f"A function is not fused, because of {error}.")
        return otherwise()
    function.defvjp(loop.run_for_gradient, lambda pull_back, cotangents: pull_back(cotangents), symbolic_zeros=True)
    carry = [x.reshape(loop.rows, *x.shape[len(batch) :]) for x in carry]
    xs = [x.reshape(steps, loop.rows, *x.shape[len(leading) :]) for x in xs]
    results = function(*(jnp.asarray(x).astype(float) for x in (*traced.consts, *carry, *xs)))[len(carry) :]
    shapes, structure = jax.tree.flatten(outputs)
    results = [results[list(distinct).index(id(x))] for x in returned]
    shaped = [x.reshape((*leading, *like.shape)).astype(like.dtype) for x, like in zip(results, shapes, strict=True)]
    return jax.tree.unflatten(structure, shaped)


class Loop(NamedTuple):
    """A traced step, to be run for several rows and time steps.

    Its arrays, which are all floats, are in one list: the shared arrays, the carry `[rows, ...]` and the inputs
    `[steps, rows, ...]`. Its results are the last carry and the outputs.
    """

    jaxpr: Any
    carried: int
    steps: int
    rows: int

    @property
    def types(self) -> list[Any]:
        return [x.aval for x in (*self.jaxpr.constvars, *self.jaxpr.invars)]

    def split(self, arrays: Sequence[Tree]) -> tuple[Sequence[Tree], Sequence[Tree], Sequence[Tree]]:
        shared = len(self.jaxpr.constvars)
        return arrays[:shared], arrays[shared : shared + self.carried], arrays[shared + self.carried :]

    def lowered(self) -> tuple[Graph, Pass]:
        graph, ids = self._graph()
        results = lower(graph, self.jaxpr, graph.shared, ids[len(graph.shared) :])
        return graph, Pass(*self.split(ids)[1:], results[: self.carried], results[self.carried :])

    def encoded(self, graph: Graph, spec: Pass) -> Program:
        return encode(graph, spec, self.steps, self.rows)

    def run_for_gradient(self, *primals: Any) -> tuple[list[Array], Partial]:
        arrays, perturbed = [x.value for x in primals], [x.perturbed for x in primals]
        try:
            graph, forward, backward = self._differentiated(perturbed)
            there, back = self.encoded(graph, forward), self.encoded(graph, backward)
        except Unsupported:
            results, in_xla = jax.vjp(self._in_xla, *arrays)
            return results, Partial(lambda in_xla, cotangents: in_xla(list(map(_instantiated, cotangents))), in_xla)

        def pull_back(arrays: list[Array], tape: Array, cotangents: list[Any]) -> tuple:
            (shared, _, inputs), cotangents = self.split(arrays), list(map(_instantiated, cotangents))
            carry, of_outputs = cotangents[: self.carried], cotangents[self.carried :]
            results = _run(backward, back, self, *shared, *carry, *inputs, *of_outputs, tape)
            of_carry, others = results[: self.carried], iter(results[self.carried :])
            of_inputs, of_shared = ([next(others) if x else None for x in self.split(perturbed)[at]] for at in (2, 0))
            return *of_shared, *of_carry, *of_inputs

        results = _run(forward, there, self, *arrays)
        tape = results.pop() if forward.tape.size else jnp.zeros(0)
        return results, Partial(pull_back, arrays, tape)

    def _graph(self) -> tuple[Graph, list[Ids]]:
        for aval in self.types:
            check_type(aval.dtype)
        graph = Graph([x.aval.shape for x in self.jaxpr.constvars])
        return graph, [*graph.shared, *(graph.new(x.aval.shape) for x in self.jaxpr.invars)]

    def _step(self, *arrays: Array) -> list[Array]:
        typed = [x.astype(aval.dtype) for x, aval in zip(arrays, self.types, strict=True)]
        shared, carry, inputs = self.split(typed)
        return [jnp.asarray(x).astype(float) for x in eval_jaxpr(self.jaxpr, list(shared), *carry, *inputs)]

    def _differentiated(self, perturbed: list[bool]) -> tuple[Graph, Pass, Pass]:
        """The carry's cotangent is always wanted, because it is the backward pass's own carry."""
        of_shared, of_carry, of_inputs = self.split(perturbed)
        wanted, floats = [*of_shared, *[True] * len(of_carry), *of_inputs], [x.dtype == np.float32 for x in self.types]

        def there_and_back(arrays: list[Array], cotangents: list[Array]) -> tuple:
            def of_wanted(*some: Array) -> list[Array]:
                given = iter(some)
                return self._step(*(next(given) if x else array for x, array in zip(wanted, arrays, strict=True)))

            results, pull_back = jax.vjp(of_wanted, *compress(arrays, wanted))
            return results, pull_back(cotangents)

        if not all(compress(floats, wanted)):
            raise Unsupported("a carry that is not a float")
        arrays = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in self.types]
        cotangents = [jax.ShapeDtypeStruct(x.aval.shape, np.float32) for x in self.jaxpr.outvars]
        traced, (graph, ids) = jax.make_jaxpr(there_and_back)(arrays, cotangents), self._graph()
        given, count = [graph.new(x.shape) for x in cotangents], len(cotangents)
        results = lower(graph, traced.jaxpr, [graph.constant(x) for x in traced.consts], [*ids, *given])
        (_, carry, inputs), gradients = self.split(ids), results[count:]
        sums, back = gradients[: sum(of_shared)], gradients[sum(of_shared) :]
        forward = Pass(carry, inputs, results[: len(carry)], results[len(carry) : count])
        inputs = [*inputs, *given[len(carry) :]]
        backward = Pass(given[: len(carry)], inputs, back[: len(carry)], back[len(carry) :], sums, backwards=True)
        return graph, *passes.with_tape(graph, forward, backward)

    def _in_xla(self, *arrays: Array) -> list[Array]:
        shared, carry, inputs = self.split(arrays)

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            results = jax.vmap(partial(self._step, *shared))(*carry, *row)
            return results[: self.carried], results[self.carried :]

        carry, outputs = jax.lax.scan(step, list(carry), list(inputs))
        return [*carry, *outputs]


def _run(spec: Pass, program: Program, loop: Loop, *arrays: Array) -> list[Array]:
    """Under `vmap` the kernel is called once for each batch element, because each may have its own weights."""
    shapes = [(loop.rows, *x.shape) for x in spec.carry] + [(loop.steps, loop.rows, *x.shape) for x in spec.outputs]
    shapes += [x.shape for x in spec.sums]
    if spec.tape.size and not spec.backwards:
        shapes.append((math.ceil(loop.rows / TILE), loop.steps, spec.tape.size, TILE))
    # An array that is not read is left out, so that XLA need not compute it.
    arrays = tuple(x if index in program.reads else jnp.zeros(0) for index, x in enumerate(arrays))
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return list(
        jax.ffi.ffi_call(LIBRARY.target("interpret"), results, vmap_method="sequential")(program.words, *arrays)
    )


def _instantiated(cotangent: Any) -> Array:
    return jnp.zeros(cotangent.shape) if isinstance(cotangent, SymbolicZero) else cotangent
