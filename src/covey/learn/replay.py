"""The latest sequences, first in and first out. It is a batch like any other: arrays [shards, time, sequences, ...]."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

Batch = TypeVar("Batch")


def empty(like: Batch, capacity: int) -> Batch:
    return jax.tree.map(lambda x: jnp.zeros((*x.shape[:2], capacity, *x.shape[3:]), x.dtype), like)


def add(kept: Batch, new: Batch, earlier: Int[Array, ""]) -> Batch:
    """Overwrite the oldest. `earlier` batches were added before this one, and a whole number of them fit."""

    def put(kept: Array, new: Array) -> Array:
        size = new.shape[2]
        return jax.lax.dynamic_update_slice_in_dim(kept, new, earlier % (kept.shape[2] // size) * size, axis=2)

    return jax.tree.map(put, kept, new)
