"""Making an update round in the same way on any number of CPU cores.

Left to itself, XLA divides a long sum between its threads, and rewrites and fuses a shard's operations in ways that
depend on the number of devices. Either changes the rounding, and training magnifies the difference.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun
from jaxtyping import Array

Tree = TypeVar("Tree")

XLA_OPTIONS = {
    # YNNPACK keeps the products, but not the reductions, which it divides between threads.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # The first divides loops between threads. The second runs only for several devices, and changes later rewrites.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,spmd-cleanup",
}


def call(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """Call a function, so that its result depends on neither the threads nor the program around it."""
    if jax.default_backend() != "cpu":
        return function(*arguments)
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    shapes, structure = jax.tree.flatten(shapes)
    # XLA fuses across a barrier, but not into a branch. The barrier hides that this one is always taken.
    results = jax.lax.cond(
        jax.lax.optimization_barrier(jnp.array(True)),
        lambda: jaxpr_as_fun(_with_row_major_products(traced))(*jax.tree.leaves(arguments)),
        lambda: [jnp.zeros(x.shape, x.dtype) for x in shapes],
    )
    return jax.tree.unflatten(structure, results)


def _row_major_product(left: Array, right: Array, dimension_numbers: Any, **options: Any) -> Array:
    """A product with a row-major left side, which XLA gives to YNNPACK, whose threads each compute whole sums.

    XLA gives one whose left side is transposed, such as a weight's gradient, to Eigen, whose threads share each sum.
    """
    (summed, right_summed), (batch, right_batch) = dimension_numbers
    kept = [axis for axis in range(left.ndim) if axis not in (*batch, *summed)]
    left = jax.lax.optimization_barrier(left.transpose(*batch, *kept, *summed))  # or XLA would undo it
    axes = (range(left.ndim - len(summed), left.ndim), right_summed), (range(len(batch)), right_batch)
    return jax.lax.optimization_barrier(jax.lax.dot_general(left, right, axes, **options))


def _with_row_major_products(part: Any) -> Any:
    """Rewrite the products in any part of a jaxpr. A part with none is returned itself, so JAX's caches still hit."""

    def rewritten(parts: Any) -> list | None:
        new = [_with_row_major_products(x) for x in parts]
        return new if any(x is not y for x, y in zip(new, parts, strict=True)) else None

    if isinstance(part, JaxprEqn) and part.primitive is jax.lax.dot_general_p:
        product = jax.jit(partial(_row_major_product, **part.params))
        (equation,) = jax.make_jaxpr(product)(*(x.aval for x in part.invars)).eqns
        return equation.replace(invars=part.invars, outvars=part.outvars)
    if isinstance(part, JaxprEqn) and (values := rewritten(part.params.values())):
        return part.replace(params=dict(zip(part.params, values, strict=True)))
    if isinstance(part, Jaxpr) and (equations := rewritten(part.eqns)):
        return part.replace(eqns=equations)
    if isinstance(part, ClosedJaxpr) and not isinstance(part, Jaxpr) and (inner := rewritten([part.jaxpr])):
        return part.replace(jaxpr=inner[0])
    if isinstance(part, tuple) and (branches := rewritten(part)):
        return tuple(branches)
    return part
