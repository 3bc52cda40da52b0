"""The run folder. It holds data only: loading one executes nothing. `docs/runs.md` has the format."""

import csv
import json
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from covey.errors import CoveyError, unknown
from covey.learn import shards
from covey.learn.loop import Progress
from covey.nets.policy import Policy
from covey.runs.files import draft_folder, free_name
from covey.runs.keys import read
from covey.runs.settings import Settings, parse, task_name
from covey.tasks import TASKS

FORMAT = 1
MANIFEST, SETTINGS, WEIGHTS = "run.json", "settings.toml", "weights.safetensors"
METRICS, EVALUATION = "metrics.csv", "evaluation.json"
SHIPPED = Path(__file__).with_name("shipped")
PACKAGES = ("covey", "jax", "jaxlib", "equinox", "optax", "numpy")


def check_free(out: Path) -> None:
    """Refuse, before any training is spent on it, a place where a run cannot go."""
    if (out / MANIFEST).exists():
        raise CoveyError(f"{out} already holds a run, and runs are never overwritten. Choose another --out.")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise CoveyError(f"{out} already exists, and is not an empty folder. Choose another --out.")
    if out.resolve() == Path.cwd() or out.is_mount():
        raise CoveyError(f"A run arrives as a whole folder, which cannot replace {out}. Try --out {out / 'run'}.")
    with draft_folder(out.resolve()):
        pass


def save(out: Path, settings: Settings, policy: Policy, log: Sequence[Progress], evaluation: dict[str, Any]) -> Path:
    """Write the folder in one step. If `out` was taken during training, the run goes beside it."""
    manifest = {
        "format": FORMAT,
        "steps": log[-1].steps,
        "seconds": round(log[-1].seconds, 2),
        "kernel": settings.env.kernel,
        "device": jax.devices()[0].device_kind,
        "devices": shards.mesh(settings.algo.shards).size,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
    }
    with draft_folder(out.resolve()) as draft:
        (draft / SETTINGS).write_text(settings.as_toml(), encoding="utf-8")
        # safetensors writes an array's memory as it lies, so a transposed view would be scrambled.
        weights = {name: np.ascontiguousarray(array) for name, array in _weights(policy).items()}
        (draft / WEIGHTS).write_bytes(safetensors.numpy.save(weights))
        _write_log(draft / METRICS, log, ["return", *evaluation["metrics"]])
        for name, content in ((EVALUATION, evaluation), (MANIFEST, manifest)):
            (draft / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        try:
            draft.rename(out.resolve())
        except OSError:
            out = draft.rename(free_name(out.resolve()))
    return out


def load(source: str | PathLike) -> Policy:
    """The policy in a run folder, or the one shipped for the task of that name."""
    folder = locate(source)
    settings = load_settings(folder)
    settings = replace(settings, world=replace(settings.world, kernel="auto"))  # the machine's business
    try:
        weights = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise CoveyError(f"{folder / WEIGHTS} is missing or damaged. Copy the run again. ({error})") from error

    blank = Policy.create(np.random.default_rng(0), settings.env, settings.net)
    shapes = {name: array.shape for name, array in _weights(blank).items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise CoveyError(f"The weights in {folder} do not fit its {SETTINGS}. If that file was edited, undo the edit.")
    return jax.tree.unflatten(jax.tree.structure(blank), [jax.device_put(weights[name]) for name in shapes])


def load_settings(folder: Path) -> Settings:
    _check_format(folder / MANIFEST)
    stored = read(folder / SETTINGS)
    try:
        return parse(stored)
    except CoveyError as error:
        raise CoveyError(f"In {folder / SETTINGS}: {error}") from error


def runs_in(home: Path) -> list[Path]:
    """The runs directly in a folder. A hidden one is still being written."""
    return sorted(manifest.parent for manifest in home.glob(f"[!.]*/{MANIFEST}"))


def locate(source: str | PathLike) -> Path:
    folder = Path(source)
    if (folder / MANIFEST).is_file():
        return folder
    if isinstance(source, str) and task_name(source) in TASKS:
        return SHIPPED / task_name(source)
    if folder.exists():
        raise CoveyError(f"{folder} is not a run: it has no {MANIFEST}. Name a folder that `covey train` wrote.")
    raise unknown("run folder or task", str(source), [*map(str, runs_in(folder.parent)), *TASKS])


def _check_format(path: Path) -> None:
    try:
        found = int(json.loads(path.read_text(encoding="utf-8-sig"))["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise CoveyError(f"{path.parent} is not a run, or its {MANIFEST} is damaged: it names no format.") from error
    if not 1 <= found <= FORMAT:
        raise CoveyError(f"{path.parent} has run format {found}, and this Covey reads up to {FORMAT}. Upgrade Covey.")


def _weights(policy: Policy) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(policy.network)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _write_log(path: Path, log: Sequence[Progress], scores: list[str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(
            file, ["steps", "seconds", "episodes", *scores, *log[0].diagnostics], lineterminator="\n"
        )
        writer.writeheader()
        for row in log:
            figures = {name: f"{x:.5g}" for name, x in (row.scores | row.diagnostics).items()}
            writer.writerow({"steps": row.steps, "seconds": f"{row.seconds:.2f}", "episodes": row.episodes, **figures})
