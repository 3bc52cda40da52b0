"""Many runs: which of them are still to do, and what became of each."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from filelock import AcquireReturnProxy, FileLock, Timeout

from covey import devices, stages
from covey.config import data_files, world_files
from covey.config.keys import dotted
from covey.config.registry import Registry
from covey.config.settings import Settings
from covey.errors import CoveyError, require_whole
from covey.runs import folder, identity
from covey.runs.files import Output, free_name, writing_in
from covey.sweeps import pools
from covey.sweeps.grid import Planned, plan
from covey.training import memory

MAX_WORKERS = 1024
WORKER_BYTES = 500_000_000  # Python, JAX and its compiler, apart from the arrays of any run
Group = dict[Path, Settings]  # what one program trains


class SweepProgress(NamedTuple):
    """What a sweep's `progress` function is given when a run ends.

    Attributes:
        done: The number of runs that have ended, including those that were skipped or failed.
        total: The number of runs in the sweep.
        path: The folder of the run that has just ended.
        error: `None`, or the reason that the run failed.
    """

    done: int
    total: int
    path: Path
    error: str | None


@dataclass(frozen=True)
class Sweep(Output):
    """A sweep's outcome. It can be passed wherever its folder's path is expected.

    Attributes:
        path: The sweep's folder.
        trained: The run folders that this call trained.
        skipped: The run folders that had finished before.
        failed: The reason for each failure, by run folder.
    """

    trained: list[Path]
    skipped: list[Path]
    failed: dict[Path, str]


def sweep(
    registry: Registry,
    file: Path,
    home: Path,
    workers: int | None,
    side_by_side: bool,
    progress: Callable[[SweepProgress], object] | None,
    scheduler: str | None,
    trust: bool,
) -> Sweep:
    """Train and score every run of a sweep file that `home` does not hold already. Unfinished ones carry on."""
    check_workers(workers, scheduler)
    planned = plan(registry, file, trust)
    with locked(home):
        finished = _found(registry, home, folder.MANIFEST)
        paths = [finished.get(_key(run.settings, run.checksums)) for run in planned]
        result = Sweep(home, [], [path for path in paths if path], {})
        groups = _groups(registry, home, [x for x, path in zip(planned, paths, strict=True) if not path], side_by_side)
        items = [work_item(group, home, trust) for group in groups]
        with pool(groups, workers or (1 if side_by_side else None), scheduler) as (executor, _):
            for item, failure in pools.outcomes(executor, items):
                for path in map(Path, item["runs"]):
                    if error := None if folder.finished(path) else failure or "Its process left it unfinished.":
                        result.failed[path] = error
                    else:
                        result.trained.append(path)
                    if progress:
                        done = len(result.trained) + len(result.skipped) + len(result.failed)
                        progress(SweepProgress(done, len(planned), path, error))
    return result


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers is not None:
        require_whole("The number of workers", workers, 1, MAX_WORKERS)
        if scheduler is not None:
            raise CoveyError("A Dask cluster has its own workers. Leave out --workers or --scheduler.")


def locked(home: Path) -> AcquireReturnProxy:
    """Make the folder of a sweep or a search, and keep a second one out of it."""
    if home.is_file() or folder.is_run(home):
        raise CoveyError(f"{home} is a file or a run, and a sweep needs a folder to put runs in. Choose another --out.")
    with writing_in(home):
        home.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(home / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise CoveyError(f"Another sweep is running in {home}. Wait for it, or choose another --out.") from error


@contextmanager
def pool(groups: list[Group], workers: int | None, scheduler: str | None) -> Iterator[pools.Pool]:
    """The cluster's workers, or as many on this machine as suit these runs."""
    if scheduler is not None:
        with pools.dask_pool(scheduler) as cluster:
            yield cluster
    else:
        count = _workers(groups, workers)
        stages.begin(f"Training the runs, {count} at a time")
        with pools.LocalExecutor(count, devices.cores()) as executor:
            yield pools.Pool(executor, lambda: count)


def _found(registry: Registry, home: Path, mark: str) -> dict[Hashable, Path]:
    """The runs in `home` that have the file `mark`, by their `_key`. A run whose data has changed is left out."""
    found = {}
    for path in folder.runs_in(home, mark):
        with suppress(CoveyError):  # a damaged run, or one of another task file, is left alone
            if not data_files.changed(folder.recorded(path, "data")):
                settings = folder.load_settings(registry, path)
                if mark == folder.STARTED or folder.has_results(path, settings):
                    found[_key(settings, identity.of_stored(path, settings))] = path
    return found


def _key(settings: Settings, checksums: Mapping[str, str]) -> Hashable:
    """All that a run's result depends on, so that after an edit an old run is never taken for a new one.

    `settings.run` is compared as an object, because its equality ignores the settings that change no result.
    """
    tables = dotted({name: table for name, table in settings.tables().items() if name != "run"})
    return settings.run, tuple(settings.env.sides), frozenset((tables | dict(checksums)).items())


def _groups(registry: Registry, home: Path, planned: list[Planned], side_by_side: bool) -> list[Group]:
    groups, taken, begun = defaultdict(dict), set(), _found(registry, home, folder.STARTED)
    for name, settings, checksums in planned:
        taken.add(path := begun.get(_key(settings, checksums)) or free_name(home / name, taken))
        groups[_without_seed(settings) if side_by_side else settings][path] = settings
    return list(groups.values())


def _without_seed(settings: Settings) -> Settings:
    return replace(settings, run=replace(settings.run, seed=0))


def work_item(group: Group, home: Path, trust: bool) -> pools.WorkItem:
    sources = {kind.noun: code.as_json() for kind, code in next(iter(group.values())).sources().items()}
    runs = {str(path): world_files.as_paths(settings.tables()) for path, settings in group.items()}
    return pools.WorkItem(runs=runs, sources=sources, trust=trust, cwd=str(Path.cwd()), home=str(home.resolve()))


def _workers(groups: list[Group], asked: int | None) -> int:
    """How many workers to start: as the user asked, or else one for each core, as far as memory allows."""
    workers, available = max(min(asked or devices.core_count(), len(groups)), 1), memory.capacity()
    for group in groups:
        parts = next(iter(group.values())).memory()
        memory.require(parts, len(group) * (workers if asked else 1))
        if not asked:
            workers = min(workers, max(available // (WORKER_BYTES + len(group) * sum(parts.values())), 1))
    return workers
