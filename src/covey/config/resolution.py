"""Choosing a new run's settings: the task's recipe, then a file, then single keys."""

from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from covey.config import overrides
from covey.config.keys import Keys, dotted, read
from covey.config.registry import TaskSource, open_task, task_name
from covey.config.settings import RecipeName, RunSettings, Settings, parse
from covey.errors import CoveyError, require_known
from covey.tasks import Task

RECIPES = Path(__file__).with_name("recipes")
FORMER_ALGORITHMS = {("tuned", "mining"): "dagger"}  # settings written for it name no algorithm


def merged(config: str | PathLike | None, *layers: Keys) -> dict[str, Any]:
    """What the user has chosen. Each layer overrides the file, and the layers before it."""
    keys = _completed(dotted(read(Path(config)))) if config is not None else {}
    for layer in layers:
        keys |= dotted(layer)
    return keys


def resolve(task: TaskSource, config: str | PathLike | None = None, *layers: Keys) -> Settings:
    """The settings of a new run."""
    cls, keys = open_task(task), merged(config, *layers)
    named = keys.get("task.name", cls.name)
    if task_name(named) != cls.name and Path(str(named)).name != Path(str(task)).name:
        raise CoveyError(f"These settings are for {named!r}, not {cls.name!r}. Change or remove task.name.")
    settings = _with_recipe(cls, keys | {"task.name": cls.name})
    settings.trial_envs()  # a mistake in one must not wait until training is over
    return settings


def _with_recipe(task: type[Task], keys: dict[str, Any]) -> Settings:
    """Settings that name no algorithm, and fit only the one that used to be the default, still get that one."""
    whole = recipe_keys(keys) | keys
    try:
        return parse(whole, task)
    except CoveyError:
        former = FORMER_ALGORITHMS.get((keys.get("run.recipe", RunSettings.recipe), keys["task.name"]))
        if former and "algo.name" not in keys:
            with suppress(CoveyError):
                return _with_recipe(task, keys | {"algo.name": former})
        raise


def _completed(keys: dict[str, Any]) -> dict[str, Any]:
    """A run's own settings repeat it, so a setting that is newer than the run takes its default, not a recipe's."""
    saved_by_a_run = {"task.name", "world.kernel", "net.features", "algo.value_weight", "run.eval_episodes"}
    return dotted(parse(keys).tables()) if saved_by_a_run <= set(keys) and "run.recipe" not in keys else keys


def recipe_keys(chosen: Keys) -> dict[str, Any]:
    """What the recipe says for a run, given what the user has chosen."""
    name = chosen.get("run.recipe", RunSettings.recipe)
    require_known("run.recipe", name, get_args(RecipeName))
    keys, special = _recipe(name)
    for case in special:
        if case.applies({**keys, **chosen}):
            keys = keys | case.settings
    return keys


@cache
def _recipe(name: str) -> tuple[dict[str, Any], list[overrides.Override]]:
    return overrides.split(read(RECIPES / f"{name}.toml"))
