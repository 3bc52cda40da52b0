"""Making an update round in the same way on any number of CPU cores.

Left to itself, XLA divides a long sum between its threads, and rewrites and fuses a shard's operations in ways that
depend on the number of devices. Either changes the rounding, and training magnifies the difference.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn
from jaxtyping import Array

from covey.training.rewriting import traced_with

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
    rewritten, shapes = traced_with(_with_row_major_left, function, *arguments)
    # XLA fuses across a barrier, but not into a branch. The barrier hides that this one is always taken.
    always = jax.lax.optimization_barrier(jnp.array(True))
    return jax.lax.cond(always, rewritten, lambda: jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes))


def _with_row_major_left(equation: JaxprEqn) -> Callable[..., Array] | None:
    return partial(_row_major_product, **equation.params) if equation.primitive is jax.lax.dot_general_p else None


def _row_major_product(left: Array, right: Array, dimension_numbers: Any, **options: Any) -> Array:
    """A product with a row-major left side, which XLA gives to YNNPACK, whose threads each compute whole sums.

    XLA gives one whose left side is transposed, such as a weight's gradient, to Eigen, whose threads share each sum.
    """
    (summed, right_summed), (batch, right_batch) = dimension_numbers
    kept = [axis for axis in range(left.ndim) if axis not in (*batch, *summed)]
    left = jax.lax.optimization_barrier(left.transpose(*batch, *kept, *summed))  # or XLA would undo it
    axes = (range(left.ndim - len(summed), left.ndim), right_summed), (range(len(batch)), right_batch)
    return jax.lax.optimization_barrier(jax.lax.dot_general(left, right, axes, **options))
