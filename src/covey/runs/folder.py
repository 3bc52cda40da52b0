"""Reading a run folder. Nothing in it is executed unless the user trusts it.

`docs/reference/run-folder.md` has the format.
"""

import csv
import json
import logging
import shlex
from collections.abc import Container
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pydantic import TypeAdapter

from covey.actors.match import Sides, actors_of, match_of
from covey.actors.scripted import TRAINED, Scripted
from covey.config import data_files
from covey.config.code import Code
from covey.config.keys import by_side, dotted, read
from covey.config.migrations import as_format_3, with_own_actor
from covey.config.registry import ACTOR, NAMING, PLUGIN_TYPES, TASK, Registry, is_file, spelling
from covey.config.settings import ScriptedSettings, Settings, TrainingSettings, as_stored, parse
from covey.env.side import prefixed
from covey.errors import CoveyError, unknown
from covey.evaluation.scoring import Evaluation
from covey.nets.policy import Policy
from covey.runs import arrays, checkpoints, damage
from covey.runs.arrays import Arrays
from covey.runs.migrations import FORMAT

MANIFEST, SETTINGS, WEIGHTS = "run.json", "settings.toml", "weights.safetensors"
METRICS, EVALUATION, EPISODES = "metrics.csv", "evaluation.json", "episodes.safetensors"
EVAL = "eval/"  # begins the columns of `METRICS` that hold the evaluations during training
STARTED, START = "started.json", "start.safetensors"
SIDES, POOL = "sides", "pool"  # folders of run folders: each fixed side's actor, and self-play's earlier weights
MODULES = "modules"  # a folder for each copied file, with the modules that it imports
PART_KEYS = {"format", "checksums"}  # of their manifests
SHIPPED = Path(__file__).with_name("shipped")

StoredActor = Policy | Scripted | Sides


def finished(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def is_run(folder: Path) -> bool:
    return finished(folder) or (folder / STARTED).is_file()


def stopped_early(folder: Path) -> bool:
    """Whether its progress function ended a run before `run.steps`."""
    stored = read_json(record := _record(folder))
    with damage.reading(record):
        return bool(stored.get("stopped_early"))


def has_results(folder: Path, settings: Settings) -> bool:
    """Whether a finished run still has all of its results."""
    names = [EVALUATION] if isinstance(settings, ScriptedSettings) else [EVALUATION, WEIGHTS, METRICS]
    return all((folder / name).is_file() for name in names)


def refuse_part(folder: Path) -> None:
    """A folder in `SIDES` or `POOL` loads as a run does, but its manifest records no training."""
    if finished(folder) and isinstance(stored := read_json(folder / MANIFEST), dict) and set(stored) == PART_KEYS:
        raise CoveyError(
            f"{folder} holds only a run's opponents, and has no scores of its own. Name the whole run, or play this "
            "part of it with `covey eval`."
        )


def to_resume(folder: Path) -> str:
    holds_code = any(any(folder.rglob(kind.file)) for kind in PLUGIN_TYPES)
    return f"covey resume {shlex.quote(str(folder))}{' --trust' if holds_code else ''}"


def load(registry: Registry, source: str | PathLike, trust: bool) -> StoredActor:
    settings = load_settings(registry, folder := locate(registry, source), trust)
    for path in data_files.changed(recorded(folder, "data")):
        logging.getLogger("covey").warning(f"{path} has changed since {folder} read it, and is read as it is now.")
    return actor_in(folder, settings)


def actor_in(folder: Path, settings: Settings) -> StoredActor:
    """The run's match, for use on this machine, which may lack the compiler that the run had."""
    return match_in(folder, replace(settings, world=replace(settings.world, kernel="auto")))


def match_in(folder: Path, settings: Settings) -> StoredActor:
    """The run's match: with its scripted actor, its final weights or, if it is unfinished, its latest weights."""
    if isinstance(settings, ScriptedSettings):
        return settings.match()
    if finished(folder):
        return _trained(folder, settings)
    if not (checkpoint := checkpoints.latest(folder)):
        raise CoveyError(f"{folder} has no weights yet. Run `{to_resume(folder)}` to train it.")
    update = checkpoint.log[-1]
    logging.getLogger("covey").warning(
        f"{folder} is unfinished, so its weights from training step {update.steps:,} of {update.total:,} are used."
    )
    return with_weights(folder, settings, checkpoint.weights(settings.own_sides()))


def read_json(path: Path) -> Any:
    with damage.reading(path):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_evaluations(folder: Path, settings: Settings) -> tuple[Evaluation, dict[str, Evaluation]]:
    """A finished run's evaluation, and those of its trials."""

    def checked(stored: dict[str, Any], number: int) -> Evaluation:
        evaluation = TypeAdapter(Evaluation).validate_python(vars(Evaluation.from_dict(stored)))
        if settings.task.headline not in evaluation.metrics:
            raise KeyError(settings.task.headline)
        return replace(evaluation, per_episode=arrays.under(f"{number}.", per_episode))

    stored, per_episode = read_json(path := folder / EVALUATION), {}
    if (folder / EPISODES).is_file():
        with damage.reading(folder / EPISODES):
            per_episode = arrays.decode((folder / EPISODES).read_bytes())
    with damage.reading(path):
        trials = enumerate(stored.get("trials", {}).items(), 1)
        return checked(stored, 0), {name: checked(trial, number) for number, (name, trial) in trials}


def read_history(folder: Path) -> dict[str, np.ndarray]:
    """The training log by column. A metric is NaN at an update in which no episode ended."""
    with damage.reading(path := folder / METRICS):
        rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
        values = [{name: float(text or "nan") for name, text in row.items()} for row in rows]
        return {name: np.array([row[name] for row in values]) for name in rows.fieldnames or ()}


def read_weights(path: Path) -> Arrays:
    expected = _checksum(path)
    with damage.reading(path):
        weights = arrays.decode(content := path.read_bytes())
        if expected is None:
            damage.check_numbers(weights)
        elif damage.checksum(content) != expected:
            raise ValueError(f"its checksum is not the one in {_record(path.parent).name}")
    return weights


def _checksum(path: Path) -> str | None:
    """A file's stored checksum. Older runs have none."""
    return recorded(path.parent, "checksums").get(path.name) if is_run(path.parent) else None


def recorded(folder: Path, table: str) -> dict[str, Any]:
    """A table of the run's manifest, which is empty if the run has none."""
    stored = read_json(record := _record(folder))
    with damage.reading(record):
        return dict(stored.get(table, {}).items())


def _record(folder: Path) -> Path:
    return folder / (MANIFEST if finished(folder) else STARTED)


def _trained(folder: Path, settings: TrainingSettings) -> Policy | Sides:
    """The final weights. Those of a run that is too old to have a checksum are searched for damage."""
    policy = with_weights(folder, settings, weights := read_weights(path := folder / WEIGHTS))
    if isinstance(policy, Policy) and _checksum(path) is None and (zeroed := damage.zeroed(weights)):
        # Training leaves a block of zeros only in an array that began with zeros, such as a bias.
        first = arrays.named(Policy.create(np.random.default_rng(0), settings.env, settings.net).network)
        zeroed -= {name for name, array in first.items() if not np.all(array)}
        if settings.run.start:
            zeroed -= damage.zeroed(read_weights(folder / START) if (folder / START).exists() else weights)
        with damage.reading(path):
            if zeroed:
                raise ValueError(f"{min(zeroed)} holds a block of zeros")
    return policy


def weights_of(match: Any, without: Container[str] = ()) -> Arrays:
    """What a file of weights holds: the network of each side that has one."""
    actors = actors_of(match).items()
    return arrays.named({side: x.network for side, x in actors if isinstance(x, Policy) and side not in without})


def with_weights(folder: Path, settings: TrainingSettings, weights: Arrays) -> Policy | Sides:
    """The run's match with these weights. A folder in `SIDES` or `POOL` may hold only some of the sides."""
    policies = {}
    for name, side in settings.own_sides().items():
        if own := arrays.under(prefixed(name, "."), weights):
            blank = Policy.blank(side.view, settings.net)
            policies[name] = replace(blank, network=jax.device_put(arrays.fill(blank.network, own)))
    if not policies or any(policy.network is None for policy in policies.values()):
        raise CoveyError(f"The weights in {folder} do not fit its {SETTINGS}. If that file was edited, undo the edit.")
    match = match_of(policies, settings.fixed)
    return match.on(settings.env) if settings.fixed else match


def actor_named(registry: Registry, name: str | PathLike, trust: bool) -> StoredActor:
    """A side's actor: a run's, a built-in or registered one, or a shipped one."""
    if is_file(name):
        raise CoveyError(f"run.sides cannot name code to run. Give the Python file {name} to `covey train --side`.")
    if not is_run(Path(name)) and name in set(registry.names(ACTOR)) - {TRAINED}:
        return registry.find(ACTOR, name)()
    return load(registry, name, trust)


def with_fixed_sides(registry: Registry, settings: Settings, folder: Path | None, trust: bool) -> Settings:
    """With the actors of `run.sides`: a run's own copies or, before it has a folder, those that the setting names."""
    named = by_side(settings.run.sides)
    if folder and is_run(folder):  # each copy holds one actor, which may have been trained as another side
        copies = {side: actors_of(load(registry, folder / SIDES / side, trust)) for side in named}
        actors = {side: next(iter(held.values())) for side, held in copies.items()}
    else:
        actors = {side: actor_named(registry, source, trust) for side, source in named.items()}
    return replace(settings, fixed=Sides(**actors).actors)


def load_settings(registry: Registry, folder: Path, trust: bool = False) -> Settings:
    """`trust` lets the run's own code run."""
    version = _format(_record(folder))
    # Before format 3 only a task's file was kept, so a network.py or algorithm.py is no part of such a run.
    kept = [kind for kind in (PLUGIN_TYPES if version >= 3 else [TASK]) if (folder / kind.file).exists()]
    copies = {kind: Code.stored(folder / kind.file, folder / MODULES / kind.noun) for kind in kept}
    for kind, code in copies.items():
        if not (trust or code in registry.modules):
            places = f"{code.path} and {code.folder}" if code.modules else code.path
            raise CoveyError(
                f"This run's {kind.noun} is Python code, in {places}. Read it, and if you trust it add --trust "
                "(in Python, trust=True to covey.load, resume, report, train or sweep)."
            )
    stored = with_own_actor(as_stored(dotted(read(folder / SETTINGS))), [kind.noun for kind in kept])
    registry = registry.with_copies(copies, stored)
    if TASK in copies and version <= 3:
        registry = registry.including(as_format_3(registry.find(TASK, stored.get("task.name"))))
    try:
        settings = parse(registry, stored)
    except CoveyError as error:
        foreign = any(key in stored and stored[key] not in registry.names(kind) for key, kind in NAMING.items())
        remedy = " If it is your own, install it, or call covey.register with it first." if foreign else ""
        raise CoveyError(f"In {folder / SETTINGS}: {error}{remedy}") from error
    return with_fixed_sides(registry, settings, folder, trust)


def runs_in(home: Path, marked: str = MANIFEST) -> list[Path]:
    """The finished runs directly in a folder, or with `STARTED` the others. A hidden one is still being made."""
    return sorted(manifest.parent for manifest in home.glob(f"[!.]*/{marked}"))


def locate(registry: Registry, source: str | PathLike) -> Path:
    folder, name = Path(source), spelling(source) if isinstance(source, str) else None
    if is_run(folder):
        return folder
    if name in (shipped := _shipped()):
        return SHIPPED / name
    if names_a_task(registry, source):
        raise CoveyError(
            f"{source} is a task with no shipped policy. Name the run that `covey train` makes of it, "
            "or add --expert or --actor."
        )
    if folder.exists():
        raise CoveyError(f"{folder} is not a run: it has no {MANIFEST}. Name a folder that `covey train` wrote.")
    runs = [*runs_in(folder.parent), *runs_in(folder.parent, STARTED)]
    raise unknown("run folder or task", str(source), [*map(str, runs), *shipped])


def names_a_task(registry: Registry, source: object) -> bool:
    """Whether `source` names a task that has no shipped policy."""
    if not isinstance(source, str | PathLike) or is_run(Path(source)) or spelling(source) in _shipped():
        return False
    return is_file(source) or spelling(source) in registry.names(TASK)


def _shipped() -> list[str]:
    return [run.name for run in runs_in(SHIPPED)]


def _format(path: Path) -> int:
    stored = read_json(path)
    found = stored.get("format") if isinstance(stored, dict) else None
    if type(found) is not int or found < 1:
        raise CoveyError(
            f"{path.parent} is not a run, or its {path.name} is damaged: it names no format, which is a whole number "
            "from 1. Copy the run again."
        )
    if found > FORMAT:
        raise CoveyError(f"{path.parent} has run format {found}, and this Covey reads up to {FORMAT}. Upgrade Covey.")
    return found
