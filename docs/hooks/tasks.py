"""The facts about each built-in task, from its class and from one trace of its environment."""

import inspect
import json
import runpy
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np

import covey
from covey.config.validation import describe, options
from covey.env import Env
from covey.sim.world import World
from covey.tasks import TASKS, Benchmark, Task, teams

description = runpy.run_path(str(Path(__file__).with_name("settings.py")))["description"]


def facts(name: str) -> str:
    """The task's summary, a table of its facts, and a table of its own options if it has any."""
    cls = TASKS[name]
    rows = [f"| {label} | {text} |" for label, text in _facts(covey.make(name)).items() if text]
    parts = [f"*{inspect.getdoc(cls)}*", "\n".join(["| Property | With the default settings |", "|---|---|", *rows])]
    if own := [_option(cls, x) for x in options(cls) if x not in options(Task)]:
        parts.append("\n".join(["| Option | Default | Meaning and allowed values |", "|---|---|---|", *own]))
    return "\n\n".join(parts)


def _facts(env: Env) -> dict[str, str]:
    task, benchmark = env.task, Benchmark.of(env.task)
    sizes = options(type(task))["robots"].__metadata__[0]
    others = "" if sizes.ge == sizes.le else f"; `task.robots` can be {sizes.ge} to {sizes.le}"
    seen = ", ".join(f"`{x.name}`" + (f"&nbsp;{_shape(x.shape)}" if x.shape else "") for x in env.layout.slots)
    better = "higher" if benchmark.sign(task.headline) > 0 else "lower"
    rest = "".join(f", `{x}`" for x in env.metric_names if x != task.headline)
    published = ", ".join(f"`{metric}` {value:g}" for metric, value in benchmark.published.items())
    bound = benchmark.bound(task)
    return {
        "Robots": f"{task.robots}{others}",
        "Sides": ", ".join(f"`{side}` ({len(robots)})" for side, robots in env.sides.items()),
        "Episode": f"{task.horizon} time steps of {task.ticks * env.dynamics.dt:.1f} s"
        + (f" ({task.ticks} ticks)" if task.ticks > 1 else ""),
        "Observation": f"{env.layout.size} numbers: {seen}",
        "Training teams": _team(task.lineup()),
        "Unseen teams": _unseen(task),
        "Metrics": f"**`{task.headline}`** ({better} is better){rest}",
        "Other defaults": ", ".join([*_changed("task", task, Task), *_changed("world", env.world, World)]),
        "Published best": published + "".join(f", with {_set(f'task.{x}', y)}" for x, y in benchmark.options.items()),
        "Upper bound": "" if bound is None else f"`{task.headline}` {bound:.3g}",
    }


def _unseen(task: Task) -> str:
    try:
        return _team(task.unseen())
    except covey.CoveyError:  # it has none
        return ""


def _team(team: teams.Team) -> str:
    """The values that a team draws from. A robot's capabilities are in brackets."""
    match team:
        case teams.CapabilitySet(rows) if len(rows) > 1 and np.array_equal(rows, np.eye(len(rows))):
            return f"{len(rows)} one-hot classes"
        case teams.CapabilitySet(rows) | teams.Roster([rows]):
            return ", ".join(map(_numbers, rows))
        case teams.Kinds(kinds):
            return "; ".join(f"({', '.join(_choices(values) for values in kind)})" for kind in kinds)
    low, high = team.bounds()
    return f"from {_numbers(low)} to {_numbers(high)}"


def _numbers(values: Sequence[float]) -> str:
    return f"({', '.join(f'{x:g}' for x in values)})"


def _choices(values: Sequence[float]) -> str:
    return " or ".join(f"{x:g}" for x in (values if len(set(values)) > 1 else values[:1]))


def _changed(section: str, settings: Any, base: type) -> list[str]:
    """The settings whose values differ from the base class's defaults, apart from those with rows of their own."""
    usual = {x.name: x.default for x in fields(base) if x.name in options(base) and x.name not in ("robots", "horizon")}
    return [_set(f"{section}.{x}", getattr(settings, x)) for x in usual if getattr(settings, x) != usual[x]]


def _option(cls: type, name: str) -> str:
    hint = options(cls)[name]
    allowed = " or ".join(f"`{x}`" for x in get_args(hint)) if get_origin(hint) is Literal else describe(hint)
    return f"| `task.{name}` | `{_value(getattr(cls, name))}` | {description(cls, name)}<br>*Allowed:* {allowed}. |"


def _set(key: str, value: object) -> str:
    return f"`{key}={_value(value)}`"


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _shape(shape: tuple[int, ...]) -> str:
    return f"({'&times;'.join(map(str, shape))})"
