"""Many runs, each in a process of its own, so that one that crashes takes no other with it."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from queue import SimpleQueue
from subprocess import PIPE, STDOUT, Popen
from typing import NamedTuple

from filelock import FileLock, Timeout

from covey.errors import CoveyError, require_whole
from covey.learn.shards import cores
from covey.runs import folder
from covey.runs.files import free_name
from covey.runs.grid import Planned, plan
from covey.runs.settings import Settings

MOST_WORKERS = 1024
Group = dict[Path, Settings]  # what one process trains


class News(NamedTuple):
    """Reported when a run ends."""

    done: int  # so far, with those that had finished before
    total: int
    path: Path
    error: str | None


@dataclass(frozen=True)
class Sweep(PathLike):
    """Stands for its folder wherever a path is wanted."""

    path: Path
    trained: list[Path]
    skipped: list[Path]  # they had finished before
    failed: dict[Path, str]

    def __fspath__(self) -> str:
        return str(self.path)


def sweep(
    file: str | PathLike,
    out: str | PathLike | None = None,
    *,
    workers: int | None = None,
    side_by_side: bool = False,
    progress: Callable[[News], object] | None = None,
) -> Sweep:
    """Train and score every run of a sweep file that `out` does not hold already."""
    workers = (1 if side_by_side else len(cores())) if workers is None else workers
    require_whole("The number of workers", workers, 1, MOST_WORKERS)
    planned = plan(Path(file))
    home = Path("runs", Path(file).stem) if out is None else Path(out)
    if home.is_file() or (home / folder.MANIFEST).exists():
        raise CoveyError(f"{home} is a file or a run, and a sweep needs a folder to put runs in. Choose another --out.")
    home.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(home / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise CoveyError(f"Another sweep is running in {home}. Wait for it, or choose another --out.") from error
    with lock:
        finished = _finished(home)
        result = Sweep(home, [], [finished[run.settings] for run in planned if run.settings in finished], {})
        groups = _groups(home, [run for run in planned if run.settings not in finished], side_by_side)

        def note(path: Path, error: str | None) -> None:
            if error is None:
                result.trained.append(path)
            else:
                result.failed[path] = error
            if progress:
                progress(
                    News(len(result.trained) + len(result.skipped) + len(result.failed), len(planned), path, error)
                )

        _work_through(groups, max(min(workers, len(groups)), 1), note)
    return result


def _finished(home: Path) -> dict[Settings, Path]:
    """A run is known by its settings, so an edited sweep file never mistakes an old run for a new one."""
    found = {}
    for path in folder.runs_in(home):
        with suppress(CoveyError):  # a damaged run is left alone, and trained again beside it
            if all((path / name).is_file() for name in (folder.WEIGHTS, folder.METRICS, folder.EVALUATION)):
                found[folder.load_settings(path)] = path
    return found


def _groups(home: Path, planned: list[Planned], side_by_side: bool) -> list[Group]:
    groups, taken = defaultdict(dict), set()
    for name, settings in planned:
        taken.add(path := free_name(home / name, taken))
        groups[replace(settings, run=replace(settings.run, seed=0)) if side_by_side else settings][path] = settings
    return list(groups.values())


def _work_through(groups: list[Group], workers: int, note: Callable[[Path, str | None], None]) -> None:
    seats, available = SimpleQueue(), cores()
    for worker in range(workers):
        seats.put(available[worker % len(available) :: workers])

    def work(group: Group) -> str | None:
        seat = seats.get()
        try:
            return _train(group, seat)
        finally:
            seats.put(seat)

    pool = ThreadPoolExecutor(workers)
    try:
        running = {pool.submit(work, group): group for group in groups}
        for ended in as_completed(running):
            for path in running[ended]:
                note(path, None if (path / folder.MANIFEST).exists() else ended.result())
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, start nothing more


def _train(group: Group, seat: list[int]) -> str | None:
    """Why it failed, if it did."""
    order = {"cores": seat, "runs": {str(path): settings.tables() for path, settings in group.items()}}
    command = [sys.executable, "-P", "-m", "covey.jobs.worker"]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True, errors="replace") as worker:
        assert worker.stdin and worker.stdout
        print(json.dumps(order), file=worker.stdin, flush=True)
        said, status = worker.stdout.read(), worker.wait()
    if status < 0:
        return f"Its process was stopped by signal {-status}, which may mean that memory ran out."
    return said.strip().rpartition("\n")[2] if status else None
