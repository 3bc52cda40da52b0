"""Which runs are of one problem and of one method, and what a report calls each.

A problem is a task with its options, in a world. Runs of one problem and one method differ only in their seeds.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any

from covey.config.keys import by_side, dotted
from covey.config.registry import TASK
from covey.config.settings import ASIDE, Settings
from covey.config.validation import values_of
from covey.runs.names import brief
from covey.tasks.declarations import Physics

PROBLEM = ("task.", "world.")
BUDGET, START = "run.steps", "run.start"
PREFERRED = ("run.recipe", "net.name", "net.capabilities", "net.individual")  # in a method's name, to any others


def problem_keys(settings: Settings) -> dict[str, Any]:
    """Two runs are of the same problem if these are equal."""
    keys = {key: x for key, x in dotted(settings.tables()).items() if key.startswith(PROBLEM) and key not in ASIDE}
    source = settings.sources().get(TASK)
    return keys | ({"task.file": _checksum(source)} if source else {})


def method_keys(settings: Settings) -> dict[str, Any]:
    """Two runs are of the same method if these are equal."""
    keys = {key: x for key, x in dotted(settings.tables()).items() if not key.startswith(PROBLEM)}
    keys |= {f"{x.key.partition('.')[0]}.file": _checksum(y) for x, y in settings.sources().items() if x is not TASK}
    keys["run.sides"] = tuple(sorted(keys["run.sides"]))
    return {key: x for key, x in keys.items() if key not in (*ASIDE, "run.seed")}


def problem_names(runs: Sequence[Settings]) -> list[str]:
    """For each run, what follows its task's name: every setting of the problem that is not the task's default.

    A key that is no setting, such as a file's checksum, is named where it differs between tasks of one name.
    """
    names, problems = [], [problem_keys(settings) for settings in runs]
    for settings, keys in zip(runs, problems, strict=True):
        namesakes = [other for other in problems if other["task.name"] == keys["task.name"]]
        usual = {key: x for key, x in keys.items() if all(other.get(key) == x for other in namesakes)}
        usual |= _defaults(settings)
        names.append(", ".join(_words(keys, [key for key in keys if usual.get(key) != keys[key]])))
    return names


def method_names(runs: Sequence[Settings]) -> list[tuple[str, str]]:
    """For each run, its method's name, and its budget if that must be shown beside the name.

    A budget is shown where those of a task differ. It is part of the name, unless the method has another budget in
    another task: the method then keeps one name, under which it is compared across tasks.
    """
    methods = [method_keys(settings) for settings in runs]
    families, names, uneven = [(settings.task.name, _family(settings)) for settings in runs], [], set()
    for (task, family), keys in zip(families, methods, strict=True):
        differences = _differences([x for x, of in zip(methods, families, strict=True) if of == (task, family)])
        names.append(", ".join([family, *_words(keys, differences)]))
        budgets = {x[BUDGET] for x, (of, _) in zip(methods, families, strict=True) if of == task and BUDGET in x}
        if len(budgets) > 1 and BUDGET in keys and BUDGET not in differences:
            uneven.add(names[-1])

    def with_budget(name: str, keys: Mapping[str, Any]) -> tuple[str, str]:
        if name not in uneven:
            return name, ""
        (budget,), own = _words(keys, [BUDGET]), {x[BUDGET] for x, of in zip(methods, names, strict=True) if of == name}
        return (name, budget) if len(own) > 1 else (f"{name}, {budget}", "")

    return list(map(with_budget, names, methods))


def _checksum(source: bytes) -> str:
    return f"{zlib.crc32(source):08x}"


def _defaults(settings: Settings) -> dict[str, Any]:
    """What a run has if it chooses no more than its preset."""
    task = {x.name: x.default if x.default_factory is MISSING else x.default_factory() for x in fields(settings.task)}
    world, preset = Physics.of(settings.task).world, settings.world.preset
    values = values_of(world if preset == world.preset else world.at(preset))
    return dotted({"task": task, "world": values | {"preset": world.preset}})


def _family(settings: Settings) -> str:
    """What a method's name always says: its algorithm or actor, its fixed sides, and whose training it inherited."""
    sides = " and ".join(f"{side}={actor}" for side, actor in sorted(by_side(settings.run.sides).items()))
    start = f", {START}={settings.run.start}" * bool(settings.run.start)
    return settings.method + f" against {sides}" * bool(sides) + start


def _words(keys: Mapping[str, Any], shown: Iterable[str]) -> list[str]:
    return [f"{key}={brief(key, keys[key])}" for key in shown if key in keys]


def _differences(variants: list[dict[str, Any]]) -> list[str]:
    """Settings that tell the variants apart, without those that only follow from them, as from a recipe."""

    def kinds(keys: list[str]) -> int:
        return len({tuple(variant.get(key) for key in keys) for variant in variants})

    chosen, every = [], dict.fromkeys(key for variant in variants for key in variant)
    for key in dict.fromkeys([*PREFERRED, *every]):
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
