"""A sweep file: a settings file in which any value may be a list, and which stands for every combination."""

import math
from collections.abc import Sized
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from covey.config import overrides
from covey.config.keys import Keys, read
from covey.config.registry import NAMING, Registry, is_file, spelling
from covey.config.resolution import is_recipe_file, recipe_keys
from covey.config.settings import Settings
from covey.errors import CoveyError
from covey.evaluation.scoring import BATCH
from covey.runs import identity
from covey.runs.names import ALWAYS_IN_NAME, run_name
from covey.runs.start import Resolver

MAX_RUNS = 10_000
EVALUATIONS = 20  # during a run, unless the file sets `run.eval_every`
TRAINING_PER_EVALUATION = 4  # the least ratio of their time steps, so that a short run is evaluated less often


class Planned(NamedTuple):
    name: str  # for its folder
    settings: Settings
    checksums: dict[str, str]  # of the code, opponents and first weights that its settings name


def plan(registry: Registry, path: Path, trust: bool = False) -> list[Planned]:
    """Every run, checked, with all the runs of one seed before those of the next."""
    tables = read(path)
    try:
        common, cases = overrides.split(tables)
        every = [common, *(case.settings for case in cases), *(case.when for case in cases)]
        for keys in (keys for keys in every if "run.recipe" in keys):
            keys["run.recipe"] = [
                str(path.parent / x) if is_recipe_file(x) else x for x in overrides.listed(keys["run.recipe"])
            ]
        return _plan(_open_classes(registry, every, path.parent), common, cases, trust)
    except CoveyError as error:
        raise CoveyError(f"In {path}: {error}") from error


def _open_classes(registry: Registry, tables: list[dict[str, Any]], home: Path) -> Registry:
    """Put each class's own name in the place of its spelling or its file, and return a registry that knows them."""
    found = {}
    for keys, (key, kind) in product(tables, NAMING.items()):
        names = []
        for given in overrides.listed(keys.get(key, [])):
            # A case may call a file's class by its name.
            by_name = not is_file(given) and keys is not tables[0] and found.get((kind, spelling(given)))
            cls = by_name or registry.open(kind, given, home)
            names.append(name := cls.name if is_file(given) or key == "task.name" else given)
            if found.setdefault((kind, name), cls) is not cls:
                raise CoveyError(
                    f"Two of its {kind.noun}s are both named {name!r}. Give the one in a file another name."
                )
        if key in keys:
            keys[key] = names
    return registry.including(*found.values())


def _plan(registry: Registry, common: dict[str, Any], cases: list[overrides.Override], trust: bool) -> list[Planned]:
    if "task.name" not in common:
        raise CoveyError('No task is named. A sweep is made of settings, such as task.name = ["foraging", "rware"].')
    points = _combine([{}], common)
    for case in cases:
        met = [case.applies(recipe_keys(point) | point) for point in points]
        if not any(met):
            raise CoveyError(f"No run meets the [[case]] for {case.when}. Check its spelling, or remove it.")
        rest = [point for point, applies in zip(points, met, strict=True) if not applies]
        points = rest + _combine([p for p, applies in zip(points, met, strict=True) if applies], case.settings, rest)

    given = [common, *(case.settings for case in cases)]
    axes = {key for keys in given for key, value in keys.items() if len(overrides.listed(value, key)) > 1}
    axes -= set(ALWAYS_IN_NAME)
    resolver, planned = Resolver(registry, trust), {}
    for point in points:
        settings, start = resolver.resolve(point["task.name"], point)
        if "run.eval_every" not in point:
            settings = _with_evaluations(settings)
        planned[settings] = Planned(
            run_name(settings, sorted(axes & set(point))), settings, identity.of_new(settings, start)
        )
    return sorted(planned.values(), key=lambda run: run.settings.run.seed)


def _with_evaluations(settings: Settings) -> Settings:
    """A sweep is for comparing methods, so its runs log the evaluations that a report's curves and marl-eval need."""
    every = max(settings.run.steps // EVALUATIONS, TRAINING_PER_EVALUATION * BATCH * settings.task.horizon)
    return replace(settings, run=replace(settings.run, eval_every=every))


def _combine(points: list[dict[str, Any]], keys: Keys, others: Sized = ()) -> list[dict[str, Any]]:
    axes = {key: overrides.listed(value, key) for key, value in keys.items()}
    for key, values in axes.items():
        if not values:
            raise CoveyError(f"{key} is an empty list, so nothing would run. Give it a value, or remove it.")
    size = len(others) + len(points) * math.prod(map(len, axes.values()))
    if size > MAX_RUNS:
        raise CoveyError(f"This sweep has at least {size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    return [point | dict(zip(axes, values, strict=True)) for point in points for values in product(*axes.values())]
