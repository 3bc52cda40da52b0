"""The cores and memory that this process may use, within the limits of its cgroups and its Slurm job.

A sweep's worker reads these before JAX starts, so JAX is imported only by the functions that set it up.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"  # unless it is false, the first process takes most of a GPU's memory


def cores() -> list[int]:
    """The cores that this process may run on."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def core_count() -> int:
    """The number of cores that this process may keep busy, which a CPU quota can make fewer than `cores()`."""
    limits = [len(cores()), _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")]
    for group in _cgroups("cpu"):
        share = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(share) == 2:
            limits.append(math.ceil(share[0] / share[1]))
    return min(filter(None, limits))


def memory_bytes() -> int:
    allotted = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK"))
    limits = [psutil.virtual_memory().total, allotted * 2**20]
    for group in _cgroups("memory"):
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(filter(None, limits))


def use_cores() -> None:
    """Ask for one CPU device for each core. JAX fixes its devices at its first array, which a task's file may make."""
    import jax

    if not count_is_chosen():
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", core_count())


def count_is_chosen() -> bool:
    """Whether `use_cores` or the user has told JAX how many CPU devices to start with."""
    import jax

    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return forced or jax.config.values["jax_num_cpu_devices"] >= 0


def start_sharing() -> None:
    """Start JAX without preallocating a GPU's memory, so that other processes can use it."""
    import jax

    if PREALLOCATE not in os.environ:
        os.environ[PREALLOCATE] = "false"
        try:
            jax.devices()
        finally:
            del os.environ[PREALLOCATE]


def _slurm(name: str) -> int:
    """Read a Slurm limit. 0 stands for no limit, as it does in Slurm's `--mem`."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroups and their ancestors, whose limits also apply. In a container, the root has its limits."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 has one tree, and names none
            own = PurePosixPath(path.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Read the numbers in cgroup files, leaving out `max` and -1, which stand for no limit."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # another system, or the other version of cgroups
        return ""
