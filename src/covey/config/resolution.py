"""Choosing a new run's settings: the task's recipe, then a file, then single keys."""

from contextlib import suppress
from functools import cache
from inspect import get_annotations
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from covey.config import overrides
from covey.config.classes import is_users
from covey.config.conformance import require_realistic
from covey.config.keys import Keys, dotted, read
from covey.config.learners import conform_learner
from covey.config.registry import ALGORITHM, TASK, ClassLike, Registry, spelling
from covey.config.settings import RunSettings, Settings, TrainingSettings, as_stored, parse
from covey.config.validation import options
from covey.errors import CoveyError, require_known
from covey.sim.world import layered

RECIPES = Path(__file__).with_name("recipes")
# Stored settings files for these may name no algorithm, and hold the settings of what was then the default.
FORMER_ALGORITHMS = {("tuned", "mining"): "dagger", ("tuned", "firefighting"): "dagger"}


def merged(registry: Registry, config: str | PathLike | None, *layers: Keys) -> dict[str, Any]:
    """What the user has chosen. Each layer overrides the file, and the layers before it."""
    keys = {}
    for layer in [_completed(registry, dotted(read(Path(config)))) if config is not None else {}, *layers]:
        keys = layered(keys, dotted(layer), "world.")
    return keys


def resolve(registry: Registry, task: ClassLike, config: str | PathLike | None = None, *layers: Keys) -> Settings:
    """The settings of a new run."""
    cls, keys = registry.open(TASK, task), merged(registry, config, *layers)
    named = keys.get("task.name", cls.name)
    if spelling(named) != cls.name and Path(str(named)).name != Path(str(task)).name:
        raise CoveyError(f"These settings are for {named!r}, not {cls.name!r}. Change or remove task.name.")
    settings = _with_recipe(registry.including(cls), keys | {"task.name": cls.name})
    for kind, used in settings.classes().items():
        kind.require_own_name(used)
    for env in (settings.env, *settings.trial_envs().values()):  # a trial's mistake must not wait for training
        require_realistic(env)
    if isinstance(settings, TrainingSettings):
        for side in settings.own_sides(require_realistic(settings.training_env)).values():
            conform_learner(side.view, settings.net, settings.algo)
    return settings


def _with_recipe(registry: Registry, keys: dict[str, Any]) -> Settings:
    """Apply the recipe. If the keys do not fit the task's default algorithm, try its former default."""
    recipe = recipe_keys(keys)
    algo = registry.find(ALGORITHM, (recipe | keys)["algo.name"])
    if is_users(algo):  # a recipe gives it only the settings that it inherits with no default of its own
        own = {name for base in algo.__mro__ if is_users(base) for name in get_annotations(base)}
        inherited = {f"algo.{name}" for name in options(algo) if name not in own}
        recipe = {key: value for key, value in recipe.items() if key in inherited or not key.startswith("algo.")}
    try:
        return parse(registry, layered(recipe, keys, "world."))
    except CoveyError:
        former = FORMER_ALGORITHMS.get((keys.get("run.recipe", RunSettings.recipe), keys["task.name"]))
        if former and "algo.name" not in keys:
            with suppress(CoveyError):
                return _with_recipe(registry, keys | {"algo.name": former})
        raise


def _completed(registry: Registry, keys: dict[str, Any]) -> dict[str, Any]:
    """Fill in a file that a run saved, so that it repeats that run: newer settings get defaults, not the recipe's."""
    of_algo = "algo.max_grad_norm" if "run.recipe" in keys else "algo.value_weight"  # only PPO is older than recipes
    saved_by_a_run = {"task.name", "world.kernel", "net.features", of_algo, "run.eval_episodes"}
    if not saved_by_a_run <= set(keys):
        return keys
    return as_stored(keys) if "run.recipe" in keys else parse(registry, as_stored(keys)).as_keys()


def recipe_keys(chosen: Keys) -> dict[str, Any]:
    """What the recipe says for a run, given what the user has chosen. A case can also ask about the `device`."""
    name = chosen.get("run.recipe", RunSettings.recipe)
    keys, special = overrides.split(read(Path(name)) if is_recipe_file(name) else _built_in(str(name)))
    for case in special:
        if case.applies({**keys, **chosen, "device": jax.default_backend()}):
            keys = keys | case.settings
    return {"algo.name": "ippo"} | keys


def is_recipe_file(name: object) -> bool:
    return isinstance(name, str) and Path(name).suffix.lower() == ".toml"


@cache
def _built_in(name: str) -> dict[str, Any]:
    require_known("run.recipe", name, ("tuned", "published"))
    return read(RECIPES / f"{name}.toml")
