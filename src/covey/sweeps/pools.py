"""The executors that train a sweep's runs: on this machine's cores, or on a Dask cluster.

Either way a process has one work item at a time, so that a crash takes no other item with it. Dask's workers import
this module, and so it does not import JAX.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from threading import Lock
from typing import Any, NamedTuple, NotRequired, TypedDict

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
    pruner: NotRequired[dict[str, Any]]  # in a search, the fields of its `Pruner`
    family: NotRequired[str]  # items of one family may share a process, as those that differ only in seeds do


class Pool(NamedTuple):
    executor: Executor
    size: Callable[[], int]  # the number of items that it trains at a time, which on a cluster may change


def outcomes(executor: Executor, items: Sequence[WorkItem]) -> Iterator[tuple[WorkItem, str | None]]:
    """Train the items, the first ones first. Yield each as it ends, with the reason if it failed."""
    submit: Callable[..., Future] = executor.submit  # `priority` is for the executor, and not for the function
    futures = {submit(run_item, item, priority=-place): item for place, item in enumerate(items)}
    for ended in as_completed(futures):
        yield futures[ended], failure_of(ended)


def failure_of(ended: Future) -> str | None:
    try:
        return ended.result()
    except CancelledError:
        return "Dask cancelled it, which may mean that the scheduler has stopped."
    except Exception as error:  # as when Dask's workers keep dying
        return " ".join(f"No worker could train it. {type(error).__name__}: {error}".split())


def run_item(item: WorkItem, worker: "Worker | None" = None) -> str | None:
    """Train an item in the worker's process, or in a new one. Return the reason if it failed."""
    if unseen := [path for path in (item["cwd"], item["home"]) if not Path(path).is_dir()]:
        return f"Its worker cannot see {unseen[0]}. Start the sweep on a file system that the workers share."
    if "pruner" in item and time.time() > item["pruner"]["deadline"]:
        return "Its search has run out of time."
    if worker:
        return worker.run(item)
    with closing(Worker()) as worker:
        return worker.run(item)


class Worker:
    """A process of `covey.sweeps.worker`. It is kept for the other seeds of a short run, and otherwise replaced."""

    def __init__(self, cores: Sequence[int] = ()) -> None:
        self.reusable_for: str | None = None  # the family of its process's last item
        self._process: Popen | None = None
        self._cores, self._stopped, self._lock = list(cores), False, Lock()

    def run(self, item: WorkItem) -> str | None:
        if (family := _family(item)) != self.reusable_for:
            self.close()
        with self._lock:  # so that STOP never comes before the item
            if self._stopped:
                return "The sweep was stopped."
            process = self._process = self._process or self._start(item["cwd"])
            self._send(json.dumps({**item, "cores": self._cores}))
        began, last = time.monotonic(), ""
        for line in process.stdout or ():
            if line.rstrip().endswith(DONE):
                self.reusable_for = family if time.monotonic() - began <= SHORT_SECONDS else None
                return None
            last = line.strip() or last
        self.close()
        if process.returncode < 0:
            return f"Its process was stopped by signal {-process.returncode}, which may mean that memory ran out."
        return last if process.returncode else None

    def stop(self) -> None:
        """Make it save its run, and take no more. On Windows, `terminate` would kill it before it could save."""
        with self._lock:
            self._stopped = True
            self._send(STOP)

    def close(self) -> None:
        """End the process, and wait for it."""
        if process := self._process:
            self._send(END)
            with process:
                assert process.stdout
                process.stdout.read()  # closing its input any sooner would tell it that the sweep has died
        self._process = self.reusable_for = None

    def _start(self, cwd: str) -> Popen:
        command = [sys.executable, "-P", "-m", "covey.sweeps.worker"]
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": STDOUT, "bufsize": 0}
        return Popen(command, cwd=cwd, env=_environment(self._cores), text=True, errors="replace", **pipes)

    def _send(self, line: str) -> None:
        if (process := self._process) and process.stdin:
            with suppress(OSError, ValueError):  # it has ended, and its status says how
                process.stdin.write(f"{line}\n")


def _environment(cores: Sequence[int]) -> dict[str, str]:
    """A worker's environment variables. The user's own override these defaults."""
    defaults = {devices.PREALLOCATE: "false"}  # several workers may share one GPU
    if cores:  # a quota on CPU time is shared out as the cores are
        defaults["JAX_NUM_CPU_DEVICES"] = str(math.ceil(devices.core_count() * len(cores) / len(devices.cores())))
    # Dask sets this for its own workers, so that freed memory is returned at once. That costs training a tenth.
    return defaults | {name: x for name, x in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}


def _family(item: WorkItem) -> str:
    without_seeds = [tables | {"run": tables["run"] | {"seed": 0}} for tables in item["runs"].values()]
    return item.get("family") or json.dumps(without_seeds)


class LocalExecutor(Executor):
    """Workers among which the cores are divided.

    `ProcessPoolExecutor` would fail every run when one process crashes, and cannot choose which process gets an item.
    """

    def __init__(self, workers: int, cores: list[int]) -> None:
        self._workers = [Worker(cores[index % len(cores) :: workers]) for index in range(workers)]
        self._idle = list(self._workers)  # there is a worker for each thread, so a thread always finds one
        self._waiting: dict[Future, tuple[str, int, Callable[[Worker], object]]] = {}  # family, priority and job
        self._threads, self._lock = ThreadPoolExecutor(workers), Lock()

    def submit(self, function: Callable, /, item: WorkItem, priority: int = 0) -> Future:  # pyright: ignore
        with self._lock:
            self._waiting[future := Future()] = _family(item), priority, partial(function, item)
        self._threads.submit(self._work)
        return future

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:  # pyright: ignore
        if error:
            stages.begin("Waiting for the runs to be saved")
            with self._lock:
                self._waiting.clear()
            for worker in self._workers:
                worker.stop()
        self._threads.shutdown()

    def _work(self) -> None:
        with closing(self._idle.pop()) as worker:
            while taken := self._take(worker):
                future, job = taken
                try:
                    future.set_result(job(worker))
                except BaseException as error:
                    future.set_exception(error)
        self._idle.append(worker)

    def _take(self, worker: Worker) -> tuple[Future, Callable[[Worker], object]] | None:
        """The job with the highest priority, among those that can reuse the worker's process if any can."""
        with self._lock:
            ranks = {x: (key == worker.reusable_for, priority) for x, (key, priority, _) in self._waiting.items()}
            future = max(ranks, key=ranks.__getitem__, default=None)
            return future and (future, self._waiting.pop(future)[-1])


@contextmanager
def dask_pool(scheduler: str) -> Iterator[Pool]:
    """Dask gives a dead worker's item to another, which resumes from its checkpoints."""
    require_extra("distributed", "dask")
    import distributed

    stages.begin(f"Waiting for the Dask scheduler at {scheduler}")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CoveyError(
            f"No Dask scheduler answers at {scheduler}. An address looks like tcp://node1:8786. ({error})"
        ) from error
    with client:  # not `with` the executor, which would wait for every run after Ctrl-C
        stages.begin("Waiting for Dask's workers to train the runs")
        yield Pool(client.get_executor(pure=False), lambda: max(sum(client.nthreads().values()), 1))  # pyright: ignore
