"""A batch of trees as a few flat arrays, because each array adds to the cost of a call from Python."""

from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


class Packing:
    """The leaves of each type are joined end to end. Those of a batch begin with an axis that `example`'s lack."""

    def __init__(self, example: Any, dtype: Any = None) -> None:
        """With `dtype`, every leaf is converted to that type, which must hold it exactly."""
        self.example, self._dtype, (leaves, self._structure) = example, dtype, jax.tree.flatten(example)
        self._sizes, self._places = Counter[str](), []
        for leaf in leaves:
            group = str(dtype or leaf.dtype)
            self._places.append((group, self._sizes[group], self._sizes[group] + leaf.size, leaf))
            self._sizes[group] += leaf.size

    def pack(self, tree: Any) -> dict[str, Array]:
        flat = [x.ravel().astype(self._dtype) if self._dtype else x.ravel() for x in jax.tree.leaves(tree)]
        placed = list(zip(flat, self._places, strict=True))
        return {group: jnp.concatenate([x for x, (own, *_) in placed if own == group]) for group in self._sizes}

    def unpack(self, packed: dict[str, Any], batch: int, shards: int = 1) -> Any:
        """Each shard has packed its own share of the batch. This takes NumPy's arrays as well as JAX's."""
        rows, share = {group: x.reshape(shards, -1) for group, x in packed.items()}, batch // shards
        leaves = [
            rows[x][:, share * start : share * stop].reshape(batch, *y.shape) for x, start, stop, y in self._places
        ]
        if self._dtype:
            leaves = [np.array(x, like.dtype) for x, (*_, like) in zip(leaves, self._places, strict=True)]
        return jax.tree.unflatten(self._structure, leaves)
