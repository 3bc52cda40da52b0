"""A run's environments are split into shards, which run in parallel and average their gradients.

XLA cannot usefully spread operations this small over cores, but it runs separate CPU devices on separate threads. The
number of shards is a setting, and devices only decide how many are worked on at once.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec

from covey.errors import CoveyError
from covey.training import reproducible

AXIS = "shards"
SPLIT, SHARED = PartitionSpec(AXIS), PartitionSpec()

Tree = TypeVar("Tree")


def mesh(shards: int) -> Mesh:
    """The largest mesh, with equally many devices from each host, over which the shards divide evenly."""
    hosts = [jax.local_devices(host) for host in range(jax.process_count())]
    if shards % len(hosts):
        raise CoveyError(f"algo.shards ({shards}) must be a multiple of the number of hosts ({len(hosts)}).")
    used = max(count for count in range(1, min(map(len, hosts)) + 1) if shards // len(hosts) % count == 0)
    return Mesh([device for devices in hosts for device in devices[:used]], AXIS)


def each(function: Callable[..., Tree], *arguments: Any, select: Callable[..., tuple] = lambda *own: own) -> Tree:
    """Apply a function to each of this device's shards. `select` first picks its arguments, and does no arithmetic."""
    return jax.lax.map(lambda shard: reproducible.call(function, *select(*shard)), arguments)


def gathered(tree: Tree) -> Tree:
    """The shards of all devices."""
    return jax.lax.all_gather(tree, AXIS, tiled=True)


def mean(tree: Tree) -> Tree:
    """The mean over the shards of all devices, in one all-gather."""
    _, unflatten = ravel_pytree(jax.tree.map(lambda x: x[0], tree))
    rows = jax.vmap(lambda shard: ravel_pytree(shard)[0])(tree)
    return unflatten(reproducible.call(lambda every: every.mean(axis=0), gathered(rows)))
