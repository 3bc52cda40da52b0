"""Where a sweep's runs are trained: on this machine's cores, or on a Dask cluster.

Either way each work item gets a process of its own, so that a crash takes no other item with it. Dask's workers import
this module, and so it does not import JAX.
"""

import json
import math
import os
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import PIPE, STDOUT, Popen
from typing import Any, TypedDict

from covey import devices, stages
from covey.errors import CoveyError, require_extra

CONNECT_SECONDS = 10


class WorkItem(TypedDict):
    runs: dict[str, Any]  # the settings for each folder, which differ only in their seeds
    sources: dict[str, str]  # in hexadecimal, the text of any file of their task, network or algorithm
    trust: bool
    cwd: str
    home: str  # the sweep's folder


Outcomes = Generator[tuple[WorkItem, str | None], None, None]  # as they end, with why each failed, if it did


def run_item(item: WorkItem, cores: Sequence[int] = (), running: set[Popen] | None = None) -> str | None:
    if unseen := [path for path in (item["cwd"], item["home"]) if not Path(path).is_dir()]:
        return f"Its worker cannot see {unseen[0]}. Start the sweep on a file system that the workers share."
    command, running = [sys.executable, "-P", "-m", "covey.sweeps.worker"], set() if running is None else running
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": STDOUT, "bufsize": 0}
    with Popen(command, cwd=item["cwd"], env=_environment(cores), text=True, errors="replace", **pipes) as worker:
        assert worker.stdout
        _send(worker, json.dumps({**item, "cores": list(cores)}))
        running.add(worker)
        output, status = worker.stdout.read(), worker.wait()
        running.discard(worker)
    if status < 0:
        return f"Its process was stopped by signal {-status}, which may mean that memory ran out."
    return output.strip().rpartition("\n")[2] if status else None


def _environment(cores: Sequence[int]) -> dict[str, str]:
    """A worker's environment variables. The user's own override these defaults."""
    defaults = {devices.PREALLOCATE: "false"}  # several workers may share one GPU
    if cores:  # a quota on CPU time is shared out as the cores are
        defaults["JAX_NUM_CPU_DEVICES"] = str(math.ceil(devices.core_count() * len(cores) / len(devices.cores())))
    return defaults | dict(os.environ)


def _send(worker: Popen, line: str) -> None:
    assert worker.stdin
    with suppress(OSError, ValueError):  # it has ended, and its status says how
        worker.stdin.write(f"{line}\n")


def locally(items: Sequence[WorkItem], workers: int, cores: list[int]) -> Outcomes:
    core_sets, running = SimpleQueue(), set()
    for worker in range(workers):
        core_sets.put(cores[worker % len(cores) :: workers])

    def work(item: WorkItem) -> str | None:
        core_set = core_sets.get()
        try:
            return run_item(item, core_set, running)
        finally:
            core_sets.put(core_set)

    stages.begin(f"Training the runs, {workers} at a time")
    with ThreadPoolExecutor(workers) as pool:
        futures = {}
        try:
            for item in items:
                futures[pool.submit(work, item)] = item
            yield from ((futures[ended], ended.result()) for ended in as_completed(futures))
        finally:  # if the sweep is stopped, start nothing more, and have the rest save
            pool.shutdown(wait=False, cancel_futures=True)
            stages.begin("Waiting for the runs to be saved")
            while busy := [future for future in futures if not future.done()]:  # a worker may be only just starting
                for worker in running.copy():
                    running.discard(worker)
                    _send(worker, "stop")  # on Windows, `terminate` would kill it before it could save
                wait(busy, timeout=0.1)


def on_dask(items: Sequence[WorkItem], scheduler: str) -> Outcomes:
    """Dask gives a dead worker's item to another, which finds its checkpoints."""
    require_extra("distributed", "dask")
    import distributed

    stages.begin(f"Waiting for the Dask scheduler at {scheduler}")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CoveyError(
            f"No Dask scheduler answers at {scheduler}. It looks like tcp://node1:8786. ({error})"
        ) from error
    with client:
        stages.begin("Waiting for Dask's workers to train the runs")
        futures = {client.submit(run_item, x, pure=False, priority=-place): x for place, x in enumerate(items)}
        for ended in distributed.as_completed(futures, loop=client.loop):
            try:
                failure = ended.result()
            except Exception as error:  # its workers kept dying, or the cluster has gone
                failure = " ".join(f"Dask gave it up. {type(error).__name__}: {error}".split())
            yield futures[ended], failure
