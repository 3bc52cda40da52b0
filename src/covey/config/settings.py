"""A run's settings, and building them from keys."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Literal

import tomli_w
from annotated_types import Interval, MaxLen

from covey.algorithms import ALGORITHMS, Algorithm
from covey.config.conformance import conform, in_task
from covey.config.jaxrobotarium import require_setting
from covey.config.keys import Keys, assignments, dotted
from covey.config.registry import TaskSource, find_task, open_task
from covey.config.validation import build, options
from covey.env import Env
from covey.errors import CoveyError, require_known
from covey.evaluation.episodes import MOST_EPISODES, MOST_SEED
from covey.nets.networks import NetSettings
from covey.nets.policy import check_network, check_transfer
from covey.sim.world import World
from covey.tasks import TASKS, Task
from covey.tasks.declarations import Physics
from covey.tasks.task import MOST_HORIZON

MOST_ROLLOUT = 10_000_000  # robot decisions in memory at once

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
        if self.world.continuous and self.algo.discrete_only:
            raise CoveyError(
                f"{self.algo.name} {self.algo.discrete_only}, and continuous actions have no list of moves. "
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
        time_limit = self.run.training_horizon if 0 < self.run.training_horizon < self.task.horizon else None
        control = "held" if self.run.training_control == "held" else self.world.control
        return Env(self.task, replace(self.world, control=control), time_limit)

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
    return conform(_environment(open_task(task), task_options, world or {}))


def _environment(cls: type[Task], task: Keys, world: Keys) -> Env:
    with nullcontext() if cls in TASKS.values() else in_task(cls):
        return Env(build(cls, "task", task), build(World, "world", asdict(Physics.of(cls).world) | dict(world)))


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
    env = _environment(task, tables["task"], tables["world"])
    return Settings(env.task, env.world, **{x: build(classes[x], x, tables[x]) for x in ("net", "algo", "run")})


def adjust(env: Env, given: Keys) -> Env:
    """A trained policy's environment, with some of its settings changed."""
    keys = dotted(given)
    for key in keys:
        if key.partition(".")[0] in ("net", "algo", "run"):
            raise CoveyError(f"{key} was fixed in training. Only task.* and world.* settings can change afterwards.")
    tables = _tables(keys, {"task": type(env.task), "world": World})
    if "teams" in tables["task"]:
        tables["task"].setdefault("team", "train")  # or the teams just given would not play
    task, world = asdict(env.task) | tables["task"], asdict(env.world) | tables["world"]
    return conform(_environment(type(env.task), task, world))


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
        require_setting(key, known)
        section, name = key.split(".")
        tables[section][name] = value
    return tables
