"""A sweep file: a settings file in which any value may be a list, and which stands for every combination."""

import math
import zlib
from collections.abc import Sized
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from covey.errors import CoveyError
from covey.runs import cases
from covey.runs.keys import Keys, dotted, read
from covey.runs.settings import Settings, find_task, recipe_keys, resolve

MOST_RUNS = 10_000
NAMED_ANYWAY = ("task.name", "algo.name", "net.name", "run.seed")


class Planned(NamedTuple):
    name: str  # for its folder
    settings: Settings


def plan(path: Path) -> list[Planned]:
    """Every run, checked, with all the runs of one seed before those of the next."""
    tables = read(path)
    try:
        return _plan(*cases.split(tables))
    except CoveyError as error:
        raise CoveyError(f"In {path}: {error}") from error


def _plan(common: dict[str, Any], special: list[cases.Case]) -> list[Planned]:
    if "task.name" not in common:
        raise CoveyError('No task is named. A sweep is made of settings, such as task.name = ["foraging", "rware"].')
    points = _combine([{}], common)
    for case in special:
        case = case._replace(when=_spelt(case.when))
        met = [case.applies(recipe_keys(point) | point) for point in points]
        if not any(met):
            raise CoveyError(f"No run meets the [[case]] for {case.when}. Check its spelling, or remove it.")
        rest = [point for point, applies in zip(points, met, strict=True) if not applies]
        points = rest + _combine([p for p, applies in zip(points, met, strict=True) if applies], case.settings, rest)

    given = [common, *(case.settings for case in special)]
    axes = {key for keys in given for key, value in keys.items() if len(cases.listed(value, key)) > 1} - set(
        NAMED_ANYWAY
    )
    runs = {resolve(point["task.name"], None, point): sorted(axes & set(point)) for point in points}
    planned = [Planned(run_name(settings, varied), settings) for settings, varied in runs.items()]
    return sorted(planned, key=lambda run: run.settings.run.seed)


def run_name(settings: Settings, varied: list[str]) -> str:
    keys = dotted(settings.tables())
    words = [keys[key] for key in NAMED_ANYWAY[:-1]]
    words += [f"{key.split('.')[1]}={brief(key, keys[key])}" for key in varied]
    return "-".join([*words, f"seed{settings.run.seed}"])


def brief(key: str, value: Any) -> str:
    """A setting's value in a name. A list is too long, and gets a checksum, unless it is of a few words."""
    if key in ("task.sensors", "world.drawn"):
        return "+".join(value) or "none"
    return f"{zlib.crc32(repr(value).encode()):08x}" if isinstance(value, tuple) else str(value)


def _combine(points: list[dict[str, Any]], keys: Keys, others: Sized = ()) -> list[dict[str, Any]]:
    axes = _spelt({key: cases.listed(value, key) for key, value in keys.items()})
    for key, values in axes.items():
        if not values:
            raise CoveyError(f"{key} is an empty list, so nothing would run. Give it a value, or remove it.")
    size = len(others) + len(points) * math.prod(map(len, axes.values()))
    if size > MOST_RUNS:
        raise CoveyError(f"This sweep has at least {size:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
    return [point | dict(zip(axes, values, strict=True)) for point in points for values in product(*axes.values())]


def _spelt(axes: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {key: [find_task(x).name for x in values] if key == "task.name" else values for key, values in axes.items()}
