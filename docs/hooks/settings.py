"""The tables of settings, from the dataclasses that hold them."""

import ast
import inspect
import json
import textwrap
from dataclasses import MISSING, fields
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from covey.algorithms import ALGORITHMS, Algorithm
from covey.config.settings import RunSettings
from covey.config.validation import declared_range, describe, options
from covey.nets.networks import NetSettings
from covey.sim.presets import Disturbances
from covey.sim.world import World
from covey.tasks import TASKS, Task

SECTIONS = {"task": Task, "world": World, "net": NetSettings, "algo": Algorithm, "run": RunSettings}
TITLES = {"dagger": "DAgger"}  # the other algorithms' names are written in capitals


def table(section: str) -> str:
    """The settings that a section always has. The world's disturbances have a table of their own."""
    cls = SECTIONS[section]
    apart = options(Disturbances) if cls is World else ()
    return _table([_row(section, cls, name) for name in options(cls) if name not in apart])


def disturbances() -> str:
    return _table([_row("world", World, name) for name in options(Disturbances)])


def of_algorithms() -> str:
    """A table for each group of algorithms that has settings in common."""
    return "\n\n".join(
        f"### {_listed([TITLES.get(x, x.upper()) for x in owners], 'and')}\n\n"
        + _table([_row("algo", ALGORITHMS[owners[0]], name) for name in names])
        for owners, names in _groups(ALGORITHMS, Algorithm).items()
    )


def of_tasks() -> str:
    rows = [
        f"| {', '.join(f'`{x}`' for x in owners)} | {', '.join(f'`task.{x}`' for x in names)} |"
        for owners, names in _groups(TASKS, Task).items()
    ]
    return "\n".join(["| Tasks | Options |", "|---|---|", *rows])


def description(cls: type, name: str) -> str:
    """The string after the field, in this class or in the nearest base class that has one."""
    for base in (x for x in cls.__mro__ if name in inspect.get_annotations(x)):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=found)), ast.Expr(value=ast.Constant(value=str(text))):
                    if found == name:
                        return " ".join(text.split())
    raise ValueError(f"The setting {cls.__name__}.{name} needs a description: a string on the line after its field.")


def _groups(classes: dict[str, Any], base: type) -> dict[tuple[str, ...], list[str]]:
    """The settings that the base class lacks, under the names of the classes that have them."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in dict.fromkeys(x for cls in classes.values() for x in options(cls) if x not in options(base)):
        groups.setdefault(tuple(x for x, cls in classes.items() if name in options(cls)), []).append(name)
    return groups


def _table(rows: list[str]) -> str:
    return "\n".join(["| Setting | Default | Meaning and allowed values |", "|---|---|---|", *rows])


def _row(section: str, cls: type, name: str) -> str:
    key, allowed = f"{section}.{name}", _allowed(options(cls)[name])
    meaning = description(cls, name) + (f"<br>*Allowed:* {allowed}." if allowed else "")
    if searched := declared_range(options(cls)[name]):
        meaning += f"<br>*[Tuned](../guides/tuning.md) over:* {searched}."
    return f"| `{key}`{{#{key}}} | {_default(cls, name)} | {meaning} |"


def _default(cls: type, name: str) -> str:
    family = TASKS.values() if cls is Task else [ALGORITHMS["ippo"] if cls is Algorithm else cls]
    value, *others = {field.default for member in family for field in fields(member) if field.name == name}
    if others or value is MISSING:
        return "the task's"
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def _allowed(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return _listed([f"`{x}`" for x in get_args(hint)], "or")
    return "" if hint in (str, bool) else describe(hint)


def _listed(words: list[str], joint: str) -> str:
    return f" {joint} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
