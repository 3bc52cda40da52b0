"""One run on several hosts, through `jax.distributed`. With a single process, all of this does nothing."""

import json
import os
import socket
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Shaped

from covey.errors import CoveyError, require_whole

MAX_HOSTS = 256
Value = TypeVar("Value")


def join(coordinator: str, hosts: int | None, host: int | None) -> None:
    """Wait for the other hosts. Under Slurm, `srun` says how many there are, and which this is."""
    name, _, port = coordinator.rpartition(":")
    if not (name and port.isdecimal() and 0 < int(port) < 2**16):
        raise CoveyError(f"The coordinator is host 0's HOST:PORT, such as node1:29500, not {coordinator!r}.")
    try:
        hosts = int(os.environ["SLURM_NTASKS"]) if hosts is None else hosts
        host = int(os.environ["SLURM_PROCID"]) if host is None else host
    except KeyError:
        raise CoveyError("Outside Slurm's srun, --coordinator needs --hosts and --host.") from None
    require_whole("--hosts", hosts, 1, MAX_HOSTS)
    require_whole("--host", host, 0, hosts - 1)
    bind = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator)  # JAX's own default is every interface
    if host == 0 and bind == coordinator:
        _check_port(name.strip("[]"), int(port))
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        coordinator, hosts, host, cluster_detection_method="deactivate", coordinator_bind_address=bind
    )
    anywhere(False)  # the first collective runs while the hosts are still in step: see `connect`


def _check_port(name: str, port: int) -> None:
    """Check that the port is free, because JAX crashes if it cannot bind."""
    try:
        socket.create_server((name, port), family=socket.AF_INET6 if ":" in name else socket.AF_INET).close()
    except OSError as error:
        raise CoveyError(f"Host 0 cannot listen on {name}:{port}: {error.strerror}. Change --coordinator.") from error


def connect(mesh: Mesh) -> None:
    """Have these devices run their first collective now, while the hosts are in step.

    Gloo allows a group of devices only 30 s to connect, and one host may take far longer than another to compile.
    Later collectives wait for half an hour.
    """
    if jax.process_count() > 1:
        anywhere(False)
        _gather(np.zeros(1, np.uint8), mesh)


def leading() -> bool:
    """Whether this is host 0, which alone writes and reports."""
    return jax.process_index() == 0


def anywhere(*flags: bool) -> list[bool]:
    """Whether each flag is set on any host. All hosts must take the same branch, or they deadlock."""
    if jax.process_count() == 1:
        return list(flags)
    return [bool(column.any()) for column in _gather(np.array(flags)).T]


def exchange(value: Value) -> list[Value]:
    """Every host's value, which must be JSON data."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(_gather(np.array([len(text)], np.int32)).max())
    return [json.loads(row.tobytes()) for row in _gather(np.frombuffer(text.ljust(longest), np.uint8))]


def _gather(row: Shaped[np.ndarray, " size"], mesh: Mesh | None = None) -> Shaped[np.ndarray, "devices size"]:
    """All-gather, by default through one device of each host. JAX's own needs all hosts to have equally many."""
    if mesh is None:
        mesh = Mesh([jax.local_devices(host)[0] for host in range(jax.process_count())], "hosts")
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    rows = jax.make_array_from_callback((mesh.size, len(row)), sharding, lambda _: row[None])
    return multihost_utils.process_allgather(rows, tiled=True)


def on_leader(job: Callable[[], Value]) -> Value:
    """Run `job` on host 0. Every host gets its result, which must be JSON data, or its `CoveyError`."""
    if jax.process_count() == 1:
        return job()
    try:
        outcome: dict[str, Any] = {"result": job()} if leading() else {}
    except (CoveyError, OSError) as error:
        outcome = {"error": str(error)}
    outcome = exchange(outcome)[0]
    if "error" in outcome:
        raise CoveyError(outcome["error"])
    return outcome["result"]


def fetch(tree: Value) -> Value:
    """Copy whole arrays to this host's memory, gathering any shards that other hosts hold."""
    if all(leaf.is_fully_addressable or leaf.is_fully_replicated for leaf in jax.tree.leaves(tree)):
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
