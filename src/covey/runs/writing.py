"""Writing a run folder, which one process keeps locked from before the first update until it is finished."""

import csv
import io
import json
import os
import platform
import shutil
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout

from covey.actors.actor import Actor
from covey.actors.match import match_of
from covey.actors.scripted import Scripted
from covey.algorithms.ppo import PPO
from covey.config import world_files
from covey.config.classes import is_users
from covey.config.migrations import Format3Task
from covey.config.settings import RunSettings, ScriptedSettings, Settings, TrainingSettings, defaults
from covey.env.side import Side
from covey.errors import CoveyError
from covey.evaluation.scoring import Evaluation
from covey.nets.policy import Policy
from covey.runs import arrays, checkpoints, damage, folder, identity
from covey.runs.arrays import Arrays
from covey.runs.files import DRAFT, draft_folder, free_name, write, writing_in
from covey.training.loop import LogRow

LOCK = ".lock"
PACKAGES = ("covey", "jax", "jaxlib", "equinox", "optax", "numpy")


def check_free(out: Path) -> None:
    if folder.finished(out):
        raise CoveyError(f"{out} already holds a run, and runs are never overwritten. Choose another --out.")
    if folder.is_run(out):
        raise CoveyError(
            f"{out} already holds a run that is unfinished. Choose another --out, or if no other process is training "
            f"it, run `{folder.to_resume(out)}`."
        )
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise CoveyError(f"{out} already exists, and is not an empty folder. Choose another --out.")
    if out.resolve() == Path.cwd() or os.path.ismount(out.resolve()):
        raise CoveyError(f"A run is created as a new folder, which cannot replace {out}. Try --out {out / 'run'}.")


@contextmanager
def begin(wanted: Path, settings: Settings, start: Actor | None = None, numbered: bool = False) -> Iterator[Path]:
    """Create a run folder and lock it. If `numbered`, a name that is taken gets a number."""
    if not numbered:
        with writing_in(wanted):
            check_free(wanted)
    with draft_folder(wanted.resolve()) as draft:
        (draft / checkpoints.FOLDER).mkdir()
        _write_settings(draft, settings)
        for side, actor in settings.fixed.items():
            _write_fixed(draft / folder.SIDES / side, settings, actor)
        checksums = _write_weights(draft / folder.START, folder.weights_of(start))
        _write_json(draft / folder.STARTED, {"format": folder.FORMAT, "checksums": checksums} | _of_code(settings))
        with writing_in(wanted):
            out = _place(draft, wanted, numbered)
    with hold(out):
        try:
            yield out
        except Exception:
            if not (checkpoints.listed(out) or folder.finished(out)):  # it could not start, so nothing is lost
                shutil.rmtree(out, ignore_errors=True)
            raise


def _place(draft: Path, wanted: Path, numbered: bool) -> Path:
    """Rename the draft to the run's folder. If two processes want the same name, only one rename succeeds."""
    while True:
        out = free_name(wanted) if numbered else wanted
        try:
            with suppress(FileNotFoundError):
                out.resolve().rmdir()  # only an empty folder goes, and Windows will not rename onto one
            draft.rename(out.resolve())
            return out
        except OSError:
            if not (numbered and out.exists()):
                check_free(out)
                raise


@contextmanager
def hold(run: Path) -> Iterator[Path]:
    """Lock a run. The operating system releases the lock however the process ends."""
    with ExitStack() as stack:
        with writing_in(run, "Make the run writable, or copy it and resume the copy."):
            try:
                stack.enter_context(FileLock(run / LOCK).acquire(timeout=0))
            except Timeout as error:
                raise CoveyError(f"Another process is training {run}. Wait for it, or stop it.") from error
            for leftover in run.rglob(f"{DRAFT}*"):  # of a process that was killed as it wrote
                if not leftover.is_dir():
                    leftover.unlink()
            if not folder.finished(run):
                (run / checkpoints.FOLDER).mkdir(exist_ok=True)  # a copy may have left out an empty folder
        yield run
        if folder.finished(run) and (run / folder.STARTED).exists():
            shutil.rmtree(run / checkpoints.FOLDER, ignore_errors=True)
            (run / folder.STARTED).unlink()
    if folder.finished(run):
        with suppress(OSError):
            (run / LOCK).unlink()


def write_log(run: Path, settings: Settings, log: Sequence[LogRow]) -> None:
    scores = ["return", *settings.env.metric_names]
    columns = ["steps", "seconds", "episodes", *scores, *log[0].diagnostics]
    if settings.run.eval_every or any(row.evaluation for row in log):
        columns += [folder.EVAL + name for name in scores]
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    for row in log:
        evaluation = {folder.EVAL + name: x for name, x in row.evaluation.items()}
        figures = {name: f"{x:.5g}" for name, x in (row.scores | row.diagnostics | evaluation).items()}
        writer.writerow({"steps": row.steps, "seconds": f"{row.seconds:.2f}", "episodes": row.episodes, **figures})
    write(run / folder.METRICS, text.getvalue())


def finish(
    run: Path,
    settings: Settings,
    actor: Actor,
    log: Sequence[LogRow],
    evaluation: Evaluation,
    trials: dict[str, Evaluation],
) -> None:
    """The manifest is written last, so a run that has one is complete."""
    checksums = _write_weights(run / folder.WEIGHTS, folder.weights_of(actor, without=settings.fixed))
    if log:
        write_log(run, settings, log)
    of_trials = {"trials": {name: trial.as_dict() for name, trial in trials.items()}} if trials else {}
    _write_json(run / folder.EVALUATION, evaluation.as_dict() | of_trials)
    write(run / folder.EPISODES, arrays.encode(arrays.named([x.per_episode for x in (evaluation, *trials.values())])))
    manifest = {
        "format": _format(settings),
        "steps": log[-1].steps if log else 0,
        "stopped_early": bool(log) and log[-1].steps < log[-1].total,
        "seconds": round(log[-1].seconds, 2) if log else 0,
        "kernel": settings.env.kernel,
        "device": jax.local_devices()[0].device_kind,
        "devices": settings.devices(),
        "hosts": jax.process_count(),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        "checksums": checksums,
    }
    _write_json(run / folder.MANIFEST, manifest | _of_code(settings))


def _format(settings: Settings) -> int:
    """A task that an older run holds must be read by that format's rules, wherever it is stored again."""
    return 3 if isinstance(settings.task, Format3Task) else folder.FORMAT


def _of_code(settings: Settings) -> dict[str, Any]:
    """The data files that the user's code read, and its task's defaults, from which `--from` tells what was edited."""
    tables = {"data": identity.data(settings), "defaults": is_users(cls := type(settings.task)) and defaults(cls)}
    return {name: table for name, table in tables.items() if table}


def write_pool(run: Path, settings: Settings, earlier: Sequence[Actor]) -> None:
    for number, sides in enumerate(earlier, 1):
        _write_part(run / folder.POOL / str(number), settings, sides, without=["run"])


def _write_fixed(path: Path, beside: Settings, actor: Actor) -> None:
    """A policy is stored as it was trained, which may have been as another side or in another task."""
    if isinstance(actor, Policy):
        side = Side.of(actor.trained_in)
        settings = TrainingSettings(task=side.task, world=side.world, net=actor.settings, algo=PPO(), run=RunSettings())
        _write_part(path, settings, match_of({side.name: actor}), without=["algo", "run"])
    else:
        assert isinstance(actor, Scripted)
        run = RunSettings(actor=actor.name)
        _write_part(path, ScriptedSettings(task=beside.task, world=beside.world, run=run, actor=type(actor)), actor)


def _write_part(path: Path, settings: Settings, match: Actor, without: Container[str] = ()) -> None:
    """A run folder with only what loading needs."""
    path.mkdir(parents=True, exist_ok=True)
    _write_settings(path, settings, without)
    checksums = _write_weights(path / folder.WEIGHTS, folder.weights_of(match))
    _write_json(path / folder.MANIFEST, {"format": _format(settings), "checksums": checksums})


def _write_settings(run: Path, settings: Settings, without: Container[str] = ()) -> None:
    write(run / folder.SETTINGS, settings.as_toml(without))
    write_world_files(run, settings)
    for kind, code in settings.sources().items():
        write(run / kind.file, code.text)
        for name, text in code.modules:
            (path := run / folder.MODULES / kind.noun / name).parent.mkdir(parents=True, exist_ok=True)
            write(path, text)


def write_world_files(home: Path, settings: Settings) -> None:
    for name, content in world_files.copies(settings.world).items():
        (path := home / name).parent.mkdir(exist_ok=True)
        write(path, content)


def _write_weights(path: Path, weights: Arrays) -> dict[str, str]:
    """Write the file if there are any weights. Return its checksum, by its name."""
    if not weights:
        return {}
    write(path, content := arrays.encode(weights))
    return {path.name: damage.checksum(content)}


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write(path, json.dumps(content, indent=2) + "\n")
