"""Settings: the task's recipe, then a file, then single keys."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import tomli_w
from annotated_types import Interval, MaxLen

from covey.env import Env
from covey.errors import CoveyError, require_known
from covey.learn import ALGORITHMS, Algorithm
from covey.nets.networks import NetSettings
from covey.nets.policy import check_network, check_transfer
from covey.runs import cases
from covey.runs.conformance import conform, in_task
from covey.runs.keys import Keys, assignments, dotted, read
from covey.runs.plugins import TaskSource, find_task, open_task, task_name
from covey.runs.validation import build, options
from covey.sim.world import World
from covey.tasks import TASKS, Task
from covey.tasks.task import MOST_HORIZON

RECIPES = Path(__file__).with_name("recipes")
MOST_SEED = 2**31 - 1
MOST_EPISODES = 100_000
MOST_ROLLOUT = 10_000_000  # robot decisions in memory at once
FORMER_ALGORITHMS = {("tuned", "mining"): "dagger"}  # settings written for it name no algorithm

RecipeName = Literal["tuned", "published"]
Trials = Annotated[tuple[str, ...], MaxLen(20), 'a list of up to 20 texts, such as ["task.team=unseen"]']


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    recipe: RecipeName = "tuned"
    seed: Annotated[int, Interval(ge=0, le=MOST_SEED)] = 0
    steps: Annotated[int, Interval(ge=1, le=10**12)] = 2_000_000
    eval_episodes: Annotated[int, Interval(ge=1, le=MOST_EPISODES)] = 500
    training_control: Literal["world", "held"] = "world"
    training_horizon: Annotated[int, Interval(ge=0, le=MOST_HORIZON)] = 0
    trials: Trials = ()
    diversity: bool = False
    start: str = ""
    # These two change nothing that is learnt, so runs that differ only in them are equal.
    checkpoint_seconds: Annotated[float, Interval(ge=0, le=10**6)] = field(default=60.0, compare=False)
    tensorboard: bool = field(default=False, compare=False)


ASIDE = ("world.kernel", "run.checkpoint_seconds", "run.tensorboard")  # of how a run is made, not of what it is


@dataclass(frozen=True)
class Settings:
    task: Task
    world: World
    net: NetSettings
    algo: Algorithm
    run: RunSettings

    def __post_init__(self) -> None:
        check_network(conform(self.env), self.net)
        if self.world.continuous and self.algo.needs_moves:
            raise CoveyError(
                f"{self.algo.name} {self.algo.needs_moves}, and continuous actions have no list of moves. "
                "Use ippo or mappo, or remove world.actions."
            )
        if self.world.continuous and self.run.diversity:
            raise CoveyError("Diversity compares chances of the five moves. Remove run.diversity or world.actions.")
        setting, sequences = self.algo.sequences_kept
        kept = sequences * self.algo.rollout * self.task.robots
        if kept > MOST_ROLLOUT:
            raise CoveyError(
                f"{setting} x algo.rollout x task.robots is {kept:,}, and the limit is {MOST_ROLLOUT:,}. Lower one."
            )

    @property
    def env(self) -> Env:
        return Env(self.task, self.world)

    @property
    def training_env(self) -> Env:
        """It may differ from `env`, in which the policy is scored."""
        horizon = min(self.run.training_horizon or self.task.horizon, self.task.horizon)
        control = "held" if self.run.training_control == "held" else self.world.control
        return Env(replace(self.task, horizon=horizon), replace(self.world, control=control))

    def trial_envs(self) -> dict[str, Env]:
        """Where else the trained policy is scored."""
        return {trial: _trial_env(self.env, self.net, trial) for trial in self.run.trials}

    def tables(self) -> dict[str, dict[str, Any]]:
        tables = asdict(self)
        return tables | {"task": {"name": self.task.name, **tables["task"]}}

    def as_toml(self) -> str:
        return tomli_w.dumps(self.tables())


def make(task: TaskSource, *, world: Keys | None = None, **task_options: Any) -> Env:
    """An environment. Keywords are the task's options, and `world` holds any of the `world` settings."""
    cls = open_task(task)
    return _environment(cls, task_options, asdict(cls.standard_world) | dict(world or {}))


def _environment(cls: type[Task], task: Keys, world: Keys) -> Env:
    return conform(Env(_task(cls, task), build(World, "world", world)))


def _task(cls: type[Task], values: Keys) -> Task:
    with nullcontext() if cls in TASKS.values() else in_task(cls):
        return build(cls, "task", values)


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
def _recipe(name: str) -> tuple[dict[str, Any], list[cases.Case]]:
    return cases.split(read(RECIPES / f"{name}.toml"))


def parse(given: Keys, task: type[Task] | None = None) -> Settings:
    """A task from a file has to be passed in. Any other is found by its name."""
    keys = dotted(given)
    named, algo = keys.pop("task.name", None), keys.get("algo.name", "ippo")
    task = task or find_task(named)
    require_known("algo.name", algo, ALGORITHMS)
    classes = {"task": task, "world": World, "net": NetSettings, "algo": ALGORITHMS[algo], "run": RunSettings}
    for name in (key.removeprefix("algo.") for key in keys if key.startswith("algo.")):
        owners = [owner for owner, cls in ALGORITHMS.items() if name in options(cls)]
        if owners and algo not in owners:
            raise CoveyError(f"algo.{name} is a setting of {', '.join(owners)}, and not of {algo}. Remove it.")
    tables = _tables(keys, classes)
    tables["world"] = asdict(task.standard_world) | tables["world"]
    others = {section: build(cls, section, tables[section]) for section, cls in classes.items() if section != "task"}
    return Settings(task=_task(task, tables["task"]), **others)


def adjust(env: Env, given: Keys) -> Env:
    """A trained policy's environment, with some of its settings changed."""
    keys = dotted(given)
    for key in keys:
        if key.partition(".")[0] in ("net", "algo", "run"):
            raise CoveyError(f"{key} was fixed in training. Only task.* and world.* settings can change afterwards.")
    tables = _tables(keys, {"task": type(env.task), "world": World})
    if "teams" in tables["task"]:
        tables["task"].setdefault("team", "train")  # or the teams just given would not play
    return _environment(type(env.task), asdict(env.task) | tables["task"], asdict(env.world) | tables["world"])


@cache
def _trial_env(trained_in: Env, net: NetSettings, trial: str) -> Env:
    try:
        env = adjust(trained_in, assignments(trial.split(";")))
        check_transfer(trained_in, net, env)
    except CoveyError as error:
        raise CoveyError(f"In run.trials, {trial!r}: {error}") from error
    return env


def _tables(keys: Keys, classes: Mapping[str, type]) -> dict[str, dict[str, Any]]:
    known = [f"{section}.{name}" for section, cls in classes.items() for name in options(cls)]
    tables = {section: {} for section in classes}
    for key, value in keys.items():
        require_known("setting", key, known)
        section, name = key.split(".")
        tables[section][name] = value
    return tables
