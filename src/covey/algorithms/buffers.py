"""Buffers: how rollouts are stored, and which sequences each gradient step learns from.

Each shard has its own sequences, so the stored arrays are [shards, time, sequences, ...].
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Int, PRNGKeyArray

from covey.errors import CoveyError

Epochs = Annotated[int, Interval(ge=1, le=100)]
Minibatches = Annotated[int, Interval(ge=1, le=1024)]
Count = Annotated[int, Interval(ge=1, le=1_000_000)]
Batch = TypeVar("Batch")  # whole sequences of whole teams, as a tree of arrays [time, envs, ...]
Indices = Int[Array, "gradient_steps sequences"]


class Buffer(ABC):
    @abstractmethod
    def check(self, envs: int, shards: int) -> None:
        """Refuse sizes that cannot be divided evenly among shards and minibatches."""

    @abstractmethod
    def size(self, envs: int) -> tuple[str, int]:
        """The setting that decides how many sequences are in memory at once, and that number."""

    @abstractmethod
    def minibatch_size(self, envs: int) -> int: ...

    @abstractmethod
    def minibatch_indices(self, key: PRNGKeyArray, updates: Int[Array, ""], envs: int, shards: int) -> Indices:
        """Return each gradient step's indices into one shard's sequences."""

    def init(self, example: Any, shards: int) -> Any:
        """Return the buffer's first state. Calling `example` gives the shapes of a batch."""
        return None

    def store(self, state: Any, batches: Batch, updates: Int[Array, ""]) -> tuple[Any, Batch]:
        """Add a rollout's batches. Return the buffer's next state, and the sequences to learn from in this update."""
        return None, batches


@dataclass(frozen=True)
class OnPolicy(Buffer):
    """`OnPolicy(epochs=1, minibatches=4)` is a buffer that holds only the latest rollout.

    Attributes:
        epochs: The number of passes over the rollout.
        minibatches: The number of gradient steps in each pass.
    """

    epochs: int = 1
    minibatches: int = 4

    def check(self, envs: int, shards: int) -> None:
        _require_multiple("envs", envs, minibatches=self.minibatches, shards=shards)

    def size(self, envs: int) -> tuple[str, int]:
        return "algo.envs", envs

    def minibatch_size(self, envs: int) -> int:
        return envs // self.minibatches

    def minibatch_indices(self, key: PRNGKeyArray, updates: Int[Array, ""], envs: int, shards: int) -> Indices:
        orders = jnp.tile(jnp.arange(envs // shards), (self.epochs, 1))
        if self.epochs > 1:  # environments are independent, so one pass needs no shuffle
            orders = jax.random.permutation(key, orders, axis=1, independent=True)
        return orders.reshape(self.epochs * self.minibatches, -1)


@dataclass(frozen=True)
class Replay(Buffer):
    """`Replay(capacity=512, batch=8, gradient_steps=8)` is a replay buffer of the latest sequences.

    A sequence is one rollout of one environment.

    Attributes:
        capacity: The number of sequences that are kept. It must be a multiple of `algo.envs`.
        batch: The number of sequences that are drawn for a gradient step. It must be a multiple of `algo.shards`.
        gradient_steps: The number of gradient steps in one update.
    """

    capacity: int = 512
    batch: int = 8
    gradient_steps: int = 8

    def check(self, envs: int, shards: int) -> None:
        _require_multiple("envs", envs, shards=shards)
        _require_multiple("batch", self.batch, shards=shards)
        _require_multiple("replay", self.capacity, envs=envs)

    def size(self, envs: int) -> tuple[str, int]:
        return ("algo.replay", self.capacity) if self.capacity >= self.batch else ("algo.batch", self.batch)

    def minibatch_size(self, envs: int) -> int:
        return self.batch

    def minibatch_indices(self, key: PRNGKeyArray, updates: Int[Array, ""], envs: int, shards: int) -> Indices:
        filled = jnp.minimum(updates + 1, self.capacity // envs) * envs
        return jax.random.randint(key, (self.gradient_steps, self.batch // shards), 0, filled // shards)

    def init(self, example: Any, shards: int) -> Any:
        share = self.capacity // shards
        return jax.tree.map(lambda x: jnp.zeros((*x.shape[:2], share, *x.shape[3:]), x.dtype), example())

    def store(self, state: Batch, batches: Batch, updates: Int[Array, ""]) -> tuple[Batch, Batch]:
        def overwrite_oldest(kept: Array, new: Array) -> Array:
            size = new.shape[2]
            return jax.lax.dynamic_update_slice_in_dim(kept, new, updates % (kept.shape[2] // size) * size, axis=2)

        return (stored := jax.tree.map(overwrite_oldest, state, batches)), stored


def _require_multiple(setting: str, value: int, **factors: int) -> None:
    if value % math.prod(factors.values()):
        raise CoveyError(
            f"algo.{setting} ({value}) must be a multiple of {' x '.join(f'algo.{name}' for name in factors)} "
            f"({' x '.join(map(str, factors.values()))}), so that the environments can be divided evenly."
        )
