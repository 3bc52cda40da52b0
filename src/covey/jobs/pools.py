"""Where a sweep's runs are trained: on this machine's cores, or on a Dask cluster.

Either way an order gets a process of its own, so that one that crashes takes no other with it. Dask's workers import
this module, and so it does not import JAX.
"""

import json
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from subprocess import PIPE, STDOUT, Popen
from typing import Any, TypedDict

from covey.errors import CoveyError, require_extra

CONNECT_SECONDS = 10


class Order(TypedDict):
    runs: dict[str, Any]  # the settings for each folder, which differ only in their seeds
    source: str  # of the task's file in hexadecimal, if it has one
    trust: bool
    cwd: str
    home: str  # the sweep's folder


Outcomes = Generator[tuple[Order, str | None], None, None]  # as they end, with why each failed, if it did


def carry_out(order: Order, cores: Sequence[int] = (), running: set[Popen] | None = None) -> str | None:
    if unseen := [path for path in (order["cwd"], order["home"]) if not Path(path).is_dir()]:
        return f"Its worker cannot see {unseen[0]}. Start the sweep on a file system that the workers share."
    command, running = [sys.executable, "-P", "-m", "covey.jobs.worker"], set() if running is None else running
    with Popen(
        command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, cwd=order["cwd"], text=True, errors="replace"
    ) as worker:
        assert worker.stdin and worker.stdout
        running.add(worker)
        print(json.dumps({**order, "cores": list(cores)}), file=worker.stdin, flush=True)
        said, status = worker.stdout.read(), worker.wait()
        running.remove(worker)
    if status < 0:
        return f"Its process was stopped by signal {-status}, which may mean that memory ran out."
    return said.strip().rpartition("\n")[2] if status else None


def locally(orders: Sequence[Order], workers: int, cores: list[int]) -> Outcomes:
    seats, running = SimpleQueue(), set()
    for worker in range(workers):
        seats.put(cores[worker % len(cores) :: workers])

    def work(order: Order) -> str | None:
        seat = seats.get()
        try:
            return carry_out(order, seat, running)
        finally:
            seats.put(seat)

    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {pool.submit(work, order): order for order in orders}
            yield from ((futures[ended], ended.result()) for ended in as_completed(futures))
        finally:  # if the sweep is stopped, start nothing more, and have the rest save
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in running.copy():
                worker.terminate()


def on_dask(orders: Sequence[Order], scheduler: str) -> Outcomes:
    """Dask gives a dead worker's order to another, which finds its checkpoints."""
    require_extra("distributed", "dask")
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CoveyError(
            f"No Dask scheduler answers at {scheduler}. It looks like tcp://node1:8786. ({error})"
        ) from error
    with client:
        futures = {client.submit(carry_out, x, pure=False, priority=-place): x for place, x in enumerate(orders)}
        for ended in distributed.as_completed(futures, loop=client.loop):
            try:
                failure = ended.result()
            except Exception as error:  # its workers kept dying, or the cluster has gone
                failure = " ".join(f"Dask gave it up. {type(error).__name__}: {error}".split())
            yield futures[ended], failure
