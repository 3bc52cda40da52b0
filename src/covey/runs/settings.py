"""Settings: the task's recipe, then a file, then single keys."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from annotated_types import Interval

from covey.env import Env
from covey.errors import CoveyError, require_known
from covey.learn.ppo import PPO
from covey.nets.networks import NetSettings
from covey.runs.validation import build, options
from covey.sim.world import World
from covey.tasks import TASKS, Task

RECIPES = Path(__file__).with_name("recipes")
MOST_SEED = 2**31 - 1
MOST_EPISODES = 100_000
MOST_ROLLOUT = 10_000_000  # robot decisions kept for one update

Keys = Mapping[str, Any]  # by dotted name, or as nested tables


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    seed: Annotated[int, Interval(ge=0, le=MOST_SEED)] = 0
    steps: Annotated[int, Interval(ge=1, le=10**12)] = 2_000_000
    eval_episodes: Annotated[int, Interval(ge=1, le=MOST_EPISODES)] = 500


SECTIONS = {"world": World, "net": NetSettings, "algo": PPO, "run": RunSettings}


@dataclass(frozen=True)
class Settings:
    task: Task
    world: World
    net: NetSettings
    algo: PPO
    run: RunSettings

    def __post_init__(self) -> None:
        kept = self.algo.decisions_per_update * self.task.robots
        if kept > MOST_ROLLOUT:
            raise CoveyError(
                f"algo.envs x algo.rollout x task.robots is {kept:,}, and the limit is {MOST_ROLLOUT:,}. Lower one."
            )

    @property
    def env(self) -> Env:
        return Env(self.task, self.world)

    def as_toml(self) -> str:
        tables = asdict(self)
        return tomli_w.dumps(tables | {"task": {"name": self.task.name, **tables["task"]}})


def make(task: str, *, world: Keys | None = None, **task_options: Any) -> Env:
    """An environment. Keywords are the task's options, and `world` holds any of the `world` settings."""
    return Env(build(find_task(task), "task", task_options), build(World, "world", world or {}))


def find_task(name: object) -> type[Task]:
    spelt = task_name(name)
    require_known("task", spelt, TASKS)
    return TASKS[spelt]


def task_name(text: object) -> str:
    return str(text).strip().lower().replace("_", "-")


def resolve(task: str, config: str | PathLike | None = None, *layers: Keys) -> Settings:
    """The settings of a new run. Each layer overrides those before it."""
    name = find_task(task).name
    keys = {"task.name": name}
    for layer in (read(RECIPES / f"{name}.toml"), read(Path(config)) if config is not None else {}, *layers):
        keys |= dotted(layer)
    if find_task(keys["task.name"]).name != name:
        raise CoveyError(f"These settings are for {keys['task.name']!r}, not {name!r}. Change or remove task.name.")
    return parse(keys)


def parse(given: Keys) -> Settings:
    keys = dotted(given)
    classes = {"task": find_task(keys.pop("task.name", None)), **SECTIONS}
    tables = _tables(keys, classes)
    return Settings(**{section: build(cls, section, tables[section]) for section, cls in classes.items()})


def adjust(env: Env, given: Keys) -> Env:
    """A trained policy's environment, with some of its settings changed."""
    keys = dotted(given)
    for key in keys:
        if key.partition(".")[0] in ("net", "algo", "run"):
            raise CoveyError(f"{key} was fixed in training. Only task.* and world.* settings can change afterwards.")
    tables = _tables(keys, {"task": type(env.task), "world": World})
    return Env(
        build(type(env.task), "task", asdict(env.task) | tables["task"]),
        build(World, "world", asdict(env.world) | tables["world"]),
    )


def _tables(keys: Keys, classes: Mapping[str, type]) -> dict[str, dict[str, Any]]:
    known = [f"{section}.{name}" for section, cls in classes.items() for name in options(cls)]
    tables = {section: {} for section in classes}
    for key, value in keys.items():
        require_known("setting", key, known)
        section, name = key.split(".")
        tables[section][name] = value
    return tables


def dotted(tables: Keys) -> dict[str, Any]:
    keys = {}
    for name, value in tables.items():
        inner = {f"{name}.{k}": v for k, v in dotted(value).items()} if isinstance(value, Mapping) else {name: value}
        keys |= inner
    return keys


def read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CoveyError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CoveyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows up invisible characters, such as a pasted no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        raise CoveyError(
            f'{path} is not valid TOML: {error}, in {line!r}. Lines look like [world] or barrier = "robust".'
        ) from error


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """The command line's KEY=VALUE. A value is read as in a file, except that a word needs no quotes."""
    keys = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise CoveyError(f"--set takes KEY=VALUE, such as task.robots=6, not {text!r}.")
        try:
            keys[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = value
    return keys
