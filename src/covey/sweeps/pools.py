"""Where a sweep's runs are trained: on this machine's cores, or on a Dask cluster.

Either way a process has one work item at a time, so that a crash takes no other item with it. Dask's workers import
this module, and so it does not import JAX.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from threading import Lock
from typing import Any, TypedDict

from covey import devices, stages
from covey.errors import CoveyError, require_extra

CONNECT_SECONDS = 10
SHORT_SECONDS = 120  # a new process spends seconds on imports and tracing, which matters only to a run this short
STOP, END, DONE = "stop", "end", "covey: the work item is done"  # two orders to a worker, and its answer to an item


class WorkItem(TypedDict):
    runs: dict[str, Any]  # the settings for each folder, which differ only in their seeds
    sources: dict[str, Any]  # the code of any file of their task, network or algorithm
    trust: bool
    cwd: str
    home: str  # the sweep's folder


Outcomes = Generator[tuple[WorkItem, str | None], None, None]  # as they end, with why each failed, if it did


def run_item(
    item: WorkItem,
    cores: Sequence[int] = (),
    running: set[Popen] | None = None,
    following: Callable[[], WorkItem | None] = lambda: None,
) -> str | None:
    """After each success, `following` may give the process another item. Returns why its last failed, if it did."""
    if unseen := [path for path in (item["cwd"], item["home"]) if not Path(path).is_dir()]:
        return f"Its worker cannot see {unseen[0]}. Start the sweep on a file system that the workers share."
    command, running = [sys.executable, "-P", "-m", "covey.sweeps.worker"], set() if running is None else running
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": STDOUT, "bufsize": 0}
    with Popen(command, cwd=item["cwd"], env=_environment(cores), text=True, errors="replace", **pipes) as worker:
        assert worker.stdout
        _send(worker, json.dumps({**item, "cores": list(cores)}))
        running.add(worker)
        last = ""
        for line in worker.stdout:
            if line.rstrip().endswith(DONE):
                _send(worker, json.dumps(another) if (another := following()) else END)
            last = "" if DONE in line else line.strip() or last
        status = worker.wait()
        running.discard(worker)
    if status < 0:
        return f"Its process was stopped by signal {-status}, which may mean that memory ran out."
    return last if status else None


def _environment(cores: Sequence[int]) -> dict[str, str]:
    """A worker's environment variables. The user's own override these defaults."""
    defaults = {devices.PREALLOCATE: "false"}  # several workers may share one GPU
    if cores:  # a quota on CPU time is shared out as the cores are
        defaults["JAX_NUM_CPU_DEVICES"] = str(math.ceil(devices.core_count() * len(cores) / len(devices.cores())))
    # Dask sets this for its own workers, so that freed memory is returned at once. That costs training a tenth.
    return defaults | {name: x for name, x in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}


def _send(worker: Popen, line: str) -> None:
    assert worker.stdin
    with suppress(OSError, ValueError):  # it has ended, and its status says how
        worker.stdin.write(f"{line}\n")


class _Backlog:
    """The items that no worker has taken yet, each known by the future of its outcome."""

    def __init__(self, items: Sequence[WorkItem]) -> None:
        self.items: dict[Future, WorkItem] = {Future(): item for item in items}
        self._settings = {future: _without_seeds(item) for future, item in self.items.items()}
        self._waiting, self._lock = dict(self._settings), Lock()

    def take(self, like: Future | None = None) -> Future | None:
        """The first item, or the first that differs from `like` only in its seed."""
        with self._lock:
            fitting = (x for x, settings in self._waiting.items() if like is None or settings == self._settings[like])
            if taken := next(fitting, None):
                del self._waiting[taken]
            return taken

    def clear(self) -> None:
        with self._lock:
            self._waiting.clear()


def _without_seeds(item: WorkItem) -> str:
    return json.dumps([tables | {"run": tables["run"] | {"seed": 0}} for tables in item["runs"].values()])


def _run_process(backlog: _Backlog, current: Future, cores: Sequence[int], running: set[Popen]) -> None:
    """A process goes on to the other seeds of a short run, because it has their programs already."""
    began = time.monotonic()

    def following() -> WorkItem | None:
        nonlocal current, began
        if time.monotonic() - began > SHORT_SECONDS or not (another := backlog.take(like=current)):
            return None
        current.set_result(None)
        current, began = another, time.monotonic()
        return backlog.items[current]

    try:
        failure = run_item(backlog.items[current], cores, running, following)
    except BaseException as error:  # the sweep's own thread raises it
        current.set_exception(error)
    else:
        current.set_result(failure)


def locally(items: Sequence[WorkItem], workers: int, cores: list[int]) -> Outcomes:
    backlog, running = _Backlog(items), set()

    def work(core_set: list[int]) -> None:
        while first := backlog.take():
            _run_process(backlog, first, core_set, running)

    stages.begin(f"Training the runs, {workers} at a time")
    with ThreadPoolExecutor(workers) as pool:
        threads = []
        try:
            for worker in range(workers):
                threads.append(pool.submit(work, cores[worker % len(cores) :: workers]))
            yield from ((backlog.items[ended], ended.result()) for ended in as_completed(backlog.items))
        finally:  # if the sweep is stopped, start nothing more, and have the rest save
            backlog.clear()
            stages.begin("Waiting for the runs to be saved")
            while busy := [thread for thread in threads if not thread.done()]:  # a worker may be only just starting
                for worker in running.copy():
                    running.discard(worker)
                    _send(worker, STOP)  # on Windows, `terminate` would kill it before it could save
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
            f"No Dask scheduler answers at {scheduler}. An address looks like tcp://node1:8786. ({error})"
        ) from error
    with client:
        stages.begin("Waiting for Dask's workers to train the runs")
        futures = {client.submit(run_item, x, pure=False, priority=-place): x for place, x in enumerate(items)}
        for ended in distributed.as_completed(futures, loop=client.loop):
            try:
                failure = ended.result()
            except Exception as error:  # its workers kept dying, or the cluster has gone
                failure = " ".join(f"Dask gave up on this run. {type(error).__name__}: {error}".split())
            yield futures[ended], failure
