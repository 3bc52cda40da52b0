"""A sweep file: a settings file in which any value may be a list, and which stands for every combination."""

import math
from collections.abc import Sized
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from covey.config import overrides
from covey.config.keys import Keys, read
from covey.config.registry import is_file, open_task, task_name
from covey.config.resolution import recipe_keys
from covey.config.settings import Settings
from covey.errors import CoveyError
from covey.runs.names import NAMED_ANYWAY, run_name
from covey.runs.start import resolve_with_start
from covey.tasks import Task

MOST_RUNS = 10_000


class Planned(NamedTuple):
    name: str  # for its folder
    settings: Settings


def plan(path: Path, trust: bool = False) -> list[Planned]:
    """Every run, checked, with all the runs of one seed before those of the next."""
    tables = read(path)
    try:
        common, special = overrides.split(tables)
        tasks = _name_tasks([common, *(case.settings for case in special)], [x.when for x in special], path.parent)
        return _plan(common, special, tasks, trust)
    except CoveyError as error:
        raise CoveyError(f"In {path}: {error}") from error


def _name_tasks(settings: list[dict[str, Any]], whens: list[dict[str, Any]], home: Path) -> dict[str, type[Task]]:
    """Put each task's own name in the place of its spelling, or of its file, which lies relative to `home`."""
    tasks = {}

    def name(given: Any) -> str:
        cls = tasks.get(task_name(given)) or open_task(home / given if is_file(given) else given)
        if tasks.setdefault(cls.name, cls) is not cls:
            raise CoveyError(f"Two of its tasks are both named {cls.name!r}. Give the one in {given} another name.")
        return cls.name

    for keys in (*settings, *whens):
        if "task.name" in keys:
            keys["task.name"] = [name(given) for given in overrides.listed(keys["task.name"])]
    return tasks


def _plan(
    common: dict[str, Any], special: list[overrides.Override], tasks: dict[str, type[Task]], trust: bool
) -> list[Planned]:
    if "task.name" not in common:
        raise CoveyError('No task is named. A sweep is made of settings, such as task.name = ["foraging", "rware"].')
    points = _combine([{}], common)
    for case in special:
        met = [case.applies(recipe_keys(point) | point) for point in points]
        if not any(met):
            raise CoveyError(f"No run meets the [[case]] for {case.when}. Check its spelling, or remove it.")
        rest = [point for point, applies in zip(points, met, strict=True) if not applies]
        points = rest + _combine([p for p, applies in zip(points, met, strict=True) if applies], case.settings, rest)

    given = [common, *(case.settings for case in special)]
    axes = {key for keys in given for key, value in keys.items() if len(overrides.listed(value, key)) > 1}
    axes -= set(NAMED_ANYWAY)
    runs = {resolve_with_start(tasks[x["task.name"]], x, trust)[0]: sorted(axes & set(x)) for x in points}
    planned = [Planned(run_name(settings, varied), settings) for settings, varied in runs.items()]
    return sorted(planned, key=lambda run: run.settings.run.seed)


def _combine(points: list[dict[str, Any]], keys: Keys, others: Sized = ()) -> list[dict[str, Any]]:
    axes = {key: overrides.listed(value, key) for key, value in keys.items()}
    for key, values in axes.items():
        if not values:
            raise CoveyError(f"{key} is an empty list, so nothing would run. Give it a value, or remove it.")
    size = len(others) + len(points) * math.prod(map(len, axes.values()))
    if size > MOST_RUNS:
        raise CoveyError(f"This sweep has at least {size:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
    return [point | dict(zip(axes, values, strict=True)) for point in points for values in product(*axes.values())]
