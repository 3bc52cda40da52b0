"""Running a script once, or from many seeds on every core."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from covey import stages
from covey.errors import CoveyError, require_whole
from covey.runs.files import draft_folder, free_name, writing_in
from covey.sim.presets import Disturbances, preset_values
from covey.testbeds.robotarium.constants import ROBOT
from covey.testbeds.robotarium.runner import inputs, migration, sources, versions
from covey.testbeds.robotarium.runner.outcome import Job, Outcome
from covey.testbeds.robotarium.runner.processes import Processes
from covey.testbeds.robotarium.runner.summary import Summary

MAX_SEED, MAX_TRIALS, MAX_TIMEOUT = 2**31 - 1, 100_000, 10**6
OUTPUT = "output.txt"


def run(
    script: Path,
    arguments: Sequence[str] = (),
    *,
    trials: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Path | None = None,
    version: int | None = None,
    timeout: float = 30,
    output: int | None = None,
) -> Summary:
    """Without `trials`, it runs in the current folder and prints to the file descriptor `output`."""
    require_whole("--trials", 1 if trials is None else trials, 1, MAX_TRIALS)
    require_whole("--seed", seed, 0, MAX_SEED + 1 - (trials or 1))
    require_whole("--rps-version", 2 if version is None else version, 1, 2)
    if not 0 < timeout <= MAX_TIMEOUT:
        raise CoveyError(f"--timeout must be a number of seconds above 0 and at most {MAX_TIMEOUT:,}, not {timeout:g}.")
    if out is not None:
        from covey.reporting.formats import writer

        writer(out)
    code = sources.read(script := script.absolute())
    versions.refuse_2019(code)
    mentioned = frozenset().union(*(source.identifiers for source in code))
    job = Job(script, tuple(arguments), version or versions.detect(code), mentioned, _world(settings), timeout, seed)

    folder = drawn = None
    with _draft(out) as picture, Processes() as processes:
        if trials is None:
            stages.begin("")  # the script has the terminal
            outcomes = [drawn := processes.run(replace(job, picture=picture), output=output)]
        else:
            folder = _new_folder(script)
            files = inputs.named(code, arguments, folder)
            outcomes = _run_all(processes, [replace(job, seed=seed + k) for k in range(trials)], files, folder)
            if picture:
                chosen = next((x for x in outcomes if x.worth_watching), outcomes[0]).seed
                stages.begin(f"Drawing seed {chosen}")
                with tempfile.TemporaryDirectory() as name, inputs.copied(files, Path(name)):
                    again = replace(job, seed=chosen, picture=picture)
                    drawn = processes.run(again, Path(name), subprocess.DEVNULL)
    ignored_ids = {(file, line) for outcome in outcomes for file, line in outcome.ignored_ids}
    changes = migration.changes(code, ignored_ids) if job.version == 1 else []
    return Summary(job, outcomes, changes, folder, out, drawn if out else None)


@contextmanager
def _draft(out: Path | None) -> Iterator[Path | None]:
    """Where a trial draws. It becomes `out` if the trial gets as far as drawing."""
    if out is None:
        yield None
        return
    if out.is_dir():
        raise CoveyError(f"{out} is a folder. Name a file.")
    with draft_folder(out.absolute()) as folder:
        yield folder / out.name
        if (folder / out.name).exists():
            (folder / out.name).replace(out)


def _world(settings: Mapping[str, Any] | None) -> Disturbances:
    if not settings:
        return Disturbances()
    from covey.config.validation import build

    known = [f"world.{field.name}" for field in fields(Disturbances)]
    for key in (key for key in settings if key not in known):
        raise CoveyError(
            f"{key} does not apply to a script, which has its own task, controller and barrier. "
            f"Choose from: {', '.join(known)}."
        )
    given = {key.removeprefix("world."): x for key, x in settings.items()}
    return build(Disturbances, "world", preset_values(given.get("preset", "none"), ROBOT) | given)


def _new_folder(script: Path) -> Path:
    runs = Path("runs").absolute()
    with writing_in(runs, "Run the command in another folder."):
        runs.mkdir(exist_ok=True)
        while True:  # another command may take the same name
            try:
                (folder := free_name(runs / f"{script.stem}-trials")).mkdir()
            except FileExistsError:
                continue
            return folder


def _run_all(processes: Processes, jobs: list[Job], files: Mapping[Path, Path], folder: Path) -> list[Outcome]:
    from covey.devices import core_count

    def run_one(job: Job) -> Outcome:
        (own := folder / f"seed-{job.seed}").mkdir()
        with inputs.copied(files, own), free_name(own / OUTPUT).open("ab") as output:
            return processes.run(job, own, output)

    stages.begin(f"Running {len(jobs):,} trials" if len(jobs) > 1 else "Running the trial")
    with ThreadPoolExecutor(core_count()) as pool:
        try:
            return list(pool.map(run_one, jobs))
        except BaseException:
            processes.end()  # before the pool waits for them
            raise
