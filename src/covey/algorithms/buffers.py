"""The latest sequences, first in and first out. It is a batch like any other: arrays [shards, time, sequences, ...]."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Int, PRNGKeyArray

from covey.algorithms.algorithm import Algorithm, Batch, Keys, Minibatches, Params, TrainContext, TrainState

Count = Annotated[int, Interval(ge=1, le=1_000_000)]


@dataclass(frozen=True, kw_only=True)
class Replaying(Algorithm[Batch]):
    """An algorithm that learns from sequences drawn at random from the latest `replay`."""

    replay: Count = 512
    batch: Count = 8
    gradient_steps: Minibatches = 8

    def __post_init__(self) -> None:
        self.require_multiple("envs", "shards")
        self.require_multiple("batch", "shards")
        self.require_multiple("replay", "envs")

    @property
    def sequences_kept(self) -> tuple[str, int]:
        return max(("algo.replay", self.replay), ("algo.batch", self.batch), key=lambda setting: setting[1])

    @property
    def sequences_in_a_step(self) -> int:
        return self.batch

    def start(self, keys: Keys, params: Params) -> TrainState:
        train_state = super().start(keys, params)
        _, batches, _ = jax.eval_shape(
            jax.vmap(partial(self.play, params, train_state.context)), train_state.runner, keys
        )
        return train_state._replace(replay=empty(batches, self.replay // self.shards))

    def keep(self, train_state: TrainState, batches: Batch) -> tuple[TrainState, Batch]:
        kept = add(train_state.replay, batches, train_state.context.updates)
        return train_state._replace(replay=kept), kept

    def schedule(self, context: TrainContext, key: PRNGKeyArray) -> Int[Array, "steps some"]:
        filled = jnp.minimum(context.updates + 1, self.replay // self.envs) * self.envs
        return jax.random.randint(key, (self.gradient_steps, self.batch // self.shards), 0, filled // self.shards)


def empty(like: Batch, capacity: int) -> Batch:
    return jax.tree.map(lambda x: jnp.zeros((*x.shape[:2], capacity, *x.shape[3:]), x.dtype), like)


def add(kept: Batch, new: Batch, earlier: Int[Array, ""]) -> Batch:
    """Overwrite the oldest. `earlier` batches were added before this one, and a whole number of them fit."""

    def put(kept: Array, new: Array) -> Array:
        size = new.shape[2]
        return jax.lax.dynamic_update_slice_in_dim(kept, new, earlier % (kept.shape[2] // size) * size, axis=2)

    return jax.tree.map(put, kept, new)
