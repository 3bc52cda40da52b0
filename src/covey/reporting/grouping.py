"""Which runs are of one problem and of one method, and what a report calls each.

A problem is a task with its options, in a world. Runs of one problem and one method differ only in their seeds.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from covey.config.data_files import Checksums
from covey.config.keys import by_side, dotted
from covey.config.settings import RUNTIME_KEYS, Settings, usual_world
from covey.config.validation import defaults_of
from covey.runs.identity import STOPPED
from covey.runs.names import brief
from covey.tasks.declarations import Physics

PROBLEM = ("task.", "world.")
BUDGET, START = "run.steps", "run.start"
PREFERRED = ("run.recipe", "net.name", "net.capabilities", "net.individual")  # tried first, to name a method


class Identity(NamedTuple):
    """Two runs are of the same problem, or of the same method, if those keys are equal."""

    settings: Settings
    problem: dict[str, Any]
    method: dict[str, Any]


def identities(runs: Sequence[tuple[Settings, Checksums, Checksums]]) -> list[Identity]:
    """Each run is given with the checksums of what its settings name, and with those of its data files.

    Only a file that was edited between two of the runs counts, because an older run recorded none.
    """
    versions = Counter(path for path, _ in {entry for _, _, data in runs for entry in data.items()})
    found = []
    for settings, checksums, data in runs:
        keys = settings.as_keys() | {key: checksum[:8] for key, checksum in checksums.items()}
        keys["run.sides"] = tuple(sorted(keys["run.sides"]))
        if edited := [checksum[:8] for path, checksum in sorted(data.items()) if versions[path] > 1]:
            keys["task.data"] = "+".join(edited)
        keys = {key: x for key, x in keys.items() if key not in (*RUNTIME_KEYS, "run.seed")}
        problem = {key: x for key, x in keys.items() if key.startswith(PROBLEM)}
        found.append(Identity(settings, problem, {key: x for key, x in keys.items() if key not in problem}))
    return found


def problem_names(runs: Sequence[Identity]) -> list[str]:
    """For each run, what follows its task's name: every setting of the problem that is not the task's default.

    A key that is no setting, such as a file's checksum, is named where it differs between tasks of one name.
    """
    names, problems = [], [run.problem for run in runs]
    for settings, keys, _ in runs:
        namesakes = [other for other in problems if other["task.name"] == keys["task.name"]]
        usual = {key: x for key, x in keys.items() if all(other.get(key) == x for other in namesakes)}
        usual |= _defaults(settings)
        names.append(", ".join(_assignments(keys, [key for key in keys if usual.get(key) != keys[key]])))
    return names


def method_names(runs: Sequence[Identity]) -> list[tuple[str, str]]:
    """For each run, its method's name, and its budget if that must be shown beside the name.

    A budget is shown where those of a task differ. It is part of the name, unless the method has another budget in
    another task: the method then keeps one name, under which it is compared across tasks.
    """
    methods = [{key: x for key, x in run.method.items() if key != STOPPED} for run in runs]
    families, names, uneven = [(run.settings.task.name, _family(run.settings)) for run in runs], [], set()
    for (task, family), keys in zip(families, methods, strict=True):
        differences = _differences([x for x, of in zip(methods, families, strict=True) if of == (task, family)])
        names.append(", ".join([family, *_assignments(keys, differences)]))
        budgets = {x[BUDGET] for x, (of, _) in zip(methods, families, strict=True) if of == task and BUDGET in x}
        if len(budgets) > 1 and BUDGET in keys and BUDGET not in differences:
            uneven.add(names[-1])

    def with_budget(name: str, keys: Mapping[str, Any]) -> tuple[str, str]:
        if name not in uneven:
            return name, ""
        (budget,) = _assignments(keys, [BUDGET])
        own = {x[BUDGET] for x, of in zip(methods, names, strict=True) if of == name}
        return (name, budget) if len(own) > 1 else (f"{name}, {budget}", "")

    named = zip(map(with_budget, names, methods), runs, strict=True)
    return [(f"{name}, stopped early" if STOPPED in run.method else name, budget) for (name, budget), run in named]


def _defaults(settings: Settings) -> dict[str, Any]:
    """The task's and the world's default settings, under the run's preset."""
    world = Physics.of(settings.task).world
    values = usual_world(settings.env).values | world.lab.values | {"preset": world.preset}
    return dotted({"task": defaults_of(type(settings.task)), "world": values})


def _family(settings: Settings) -> str:
    """The start of a method's name: its algorithm or actor, its fixed sides, and the run that it started from."""
    sides = " and ".join(f"{side}={actor}" for side, actor in sorted(by_side(settings.run.sides).items()))
    name = f"{settings.method} against {sides}" if sides else settings.method
    return f"{name}, {START}={settings.run.start}" if settings.run.start else name


def _assignments(keys: Mapping[str, Any], shown: Iterable[str]) -> list[str]:
    return [f"{key}={brief(key, keys[key])}" for key in shown if key in keys]


def _differences(variants: list[dict[str, Any]]) -> list[str]:
    """Enough settings to tell the variants apart. One that the others determine, as a recipe does, is left out."""

    def distinct(keys: list[str]) -> int:
        return len({tuple(variant.get(key) for key in keys) for variant in variants})

    chosen, every = [], dict.fromkeys(key for variant in variants for key in variant)
    for key in dict.fromkeys([*PREFERRED, *every]):
        if distinct([*chosen, key]) > distinct(chosen):
            chosen.append(key)
    return chosen
