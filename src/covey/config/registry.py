"""Finding tasks, networks, algorithms and actors: built in, registered, in an installed package, or in a file."""

import sys
from collections.abc import Callable, Container, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import isclass
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.actors.scripted import ACTORS, TRAINED, FunctionActor, Scripted, own_name
from covey.algorithms import ALGORITHMS, Algorithm
from covey.config import classes, data_files
from covey.config.code import Code, code_of, package_of
from covey.errors import CoveyError, place_of, require_known
from covey.evaluation.baselines import Constant
from covey.nets.networks import NETWORKS
from covey.nets.policy import Policy
from covey.nets.user import RobotNetwork
from covey.tasks import TASKS, Task

ClassLike = str | PathLike | type  # a name, a Python file or a class
# A run's copy of a file may register a class under a name that Covey has taken since. Only that run then knows it.
_IN_COPY = ContextVar("in_copy", default=False)


@dataclass(frozen=True, eq=False)
class PluginType:
    """A kind of class that users may add: a task, a network, an algorithm or an actor."""

    noun: str
    package: str  # where users find its base class
    base: type
    built_in: Mapping[str, type]
    check: Callable[[Any], None]
    key: str  # the setting that names one

    @property
    def file(self) -> str:
        """The name of the file's copy in a run folder."""
        return f"{self.noun}.py"

    def require_own_name(self, cls: Any) -> None:
        """Refuse a user's class with a built-in name. A run may store only the name, and would open the wrong class."""
        if classes.is_users(cls) and cls.name in self.built_in:
            remedy = "another name" if "name" in vars(cls) else 'a line such as name = "my-name"'
            raise CoveyError(
                f"{place_of(cls)}: the name {cls.name!r} is one of Covey's own. Give {cls.__name__} {remedy}."
            )

    def defined_in(self, module: ModuleType, path: Path, wanted: Container[object]) -> Any:
        """The class of this kind that a file defines. If it has several, the names in `wanted` choose among them."""
        modules = [x for name, x in list(sys.modules.items()) if name.partition(".")[0] == module.__name__]
        every = {x for own in modules for x in vars(own).values() if isclass(x) and package_of(x) == module.__name__}
        every = {x for x in every if issubclass(x, self.base)}
        defined = {x for x in every if x.__module__ == module.__name__}
        named = {x for x in every if getattr(x, "name", "") in wanted}
        defined = named & defined or named or defined
        found = [x for x in defined if not any(other is not x and issubclass(other, x) for other in defined)]
        if len(found) != 1:
            names = " and ".join(sorted(x.__name__ for x in found)) or "none"
            raise CoveyError(
                f"{path} must define one subclass of {self.package}.{self.base.__name__}, and it has {names}. "
                "Give a task's file as TASK, a network's with --net, and an algorithm's with --algo."
            )
        return found[0]


class ActorType(PluginType):
    def defined_in(self, module: ModuleType, path: Path, wanted: Container[object]) -> Any:
        """The class of the one actor that a file makes with `covey.actor`. It is named after the actor's variable."""
        found = {type(x): name for name, x in vars(module).items() if isinstance(x, FunctionActor)}
        if len(found) != 1:
            raise CoveyError(
                f"{path} must define one actor, as in `chase = covey.actor(function)`, and it has "
                f"{' and '.join(found.values()) or 'none'}."
            )
        ((cls, name),) = found.items()
        cls.name, cls.__module__ = own_name(name), module.__name__
        return cls


TASK = PluginType("task", "covey.tasks", Task, TASKS, classes.check_task, "task.name")
NETWORK = PluginType("network", "covey.nets", RobotNetwork, NETWORKS, classes.check_network, "net.name")
ALGORITHM = PluginType("algorithm", "covey.algorithms", Algorithm, ALGORITHMS, classes.check_algorithm, "algo.name")
BUILT_IN_ACTORS = {TRAINED: Policy, **ACTORS, Constant.name: Constant}
ACTOR = ActorType("actor", "covey", Scripted, BUILT_IN_ACTORS, lambda cls: None, "run.actor")
PLUGIN_TYPES = (TASK, NETWORK, ALGORITHM, ACTOR)
NAMING = {"task.name": TASK, "net.name": NETWORK, "net.core": NETWORK, "algo.name": ALGORITHM, "run.actor": ACTOR}


@dataclass(frozen=True)
class Registry:
    """The classes that are known by name, and the files that have been run, which are therefore trusted."""

    known: dict[tuple[PluginType, str], type] = field(default_factory=dict)
    modules: dict[Code, ModuleType] = field(default_factory=dict)  # so that one text always gives equal settings

    def register(self, cls: Any) -> None:
        kind = plugin_type_of(cls)
        if not classes.is_users(cls) or (_IN_COPY.get() and getattr(cls, "name", None) in kind.built_in):
            return
        kind.check(cls)
        kind.require_own_name(cls)
        if "name" not in vars(cls) and cls.name in self.names(kind) and self.find(kind, cls.name) in cls.__mro__[1:]:
            raise CoveyError(
                f"{place_of(cls)}: {cls.__name__} inherits the name {cls.name!r}, so its runs would open as those of "
                'its base class. Give it a line such as name = "my-name".'
            )
        self.known[kind, cls.name] = cls

    def including(self, *found: Any) -> "Registry":
        """A registry that also knows these classes by their names. This one stays as it is."""
        own = {(plugin_type_of(cls), cls.name): cls for cls in found if classes.is_users(cls)}
        return Registry(self.known | own, self.modules)

    def with_copies(self, copies: Mapping[PluginType, Code], keys: Mapping[str, Any]) -> "Registry":
        """A registry in which a run's copies of files decide what its names mean. `keys` are that run's settings."""
        wanted = {kind: [keys.get(key) for key, of in NAMING.items() if of is kind] for kind in copies}
        token = _IN_COPY.set(True)
        try:
            return self.including(*(self.execute(kind, code, wanted[kind]) for kind, code in copies.items()))
        finally:
            _IN_COPY.reset(token)

    def names(self, kind: PluginType) -> list[str]:
        known = (name for of, name in self.known if of is kind)
        return list(dict.fromkeys([*kind.built_in, *known, *_installed(kind, *sys.path)]))

    def find(self, kind: PluginType, name: object) -> Any:
        """Look a class up by its name. A path is refused, so that a settings file cannot run code."""
        name = spelling(name) if kind is TASK else str(name)
        if (kind, name) in self.known:
            return self.known[kind, name]
        if is_file(name):
            raise CoveyError(f"A settings file cannot name code to run. Give {name} on the command line.")
        require_known(kind.noun if kind in (TASK, ACTOR) else kind.key, name, self.names(kind))
        if not (point := _installed(kind, *sys.path).get(name)):
            return kind.built_in[name]
        if name in kind.built_in:
            raise CoveyError(f"The installed {kind.noun} {point.value} is named {name!r}, like Covey's own. Rename it.")
        try:
            cls = point.load()
        except Exception as error:
            raise CoveyError(f"The installed {kind.noun} {name} ({point.value}) does not import: {error!r}") from error
        if not (isclass(cls) and issubclass(cls, kind.base)) or getattr(cls, "name", None) != name:
            raise CoveyError(f"The entry point {point.value} must be a {kind.base.__name__} whose name is {name!r}.")
        self.register(cls)
        return cls

    def open(self, kind: PluginType, source: Any, home: Path = Path()) -> Any:
        """The class for a name, class or file that the user gave. A file is relative to `home`, and is executed."""
        if is_file(source):
            source = self.execute(kind, Code.read(home / source))
        elif not isclass(source):
            return self.find(kind, source)
        if plugin_type_of(source) is not kind:
            raise CoveyError(f"{source.__name__} is not a subclass of {kind.package}.{kind.base.__name__}.")
        if not code_of(source):
            self.register(source)
        kind.require_own_name(source)
        return source

    def open_all(self, typed: Mapping[str, Any]) -> tuple["Registry", dict[str, Any]]:
        """Open the files and classes among the settings. Return a registry of them, and the settings with names."""
        given = {key: x for key, x in typed.items() if key != "task.name" and (isclass(x) or is_file(x))}
        opened = {key: self.open(NAMING[key], source) for key, source in given.items() if key in NAMING}
        return self.including(*opened.values()), {**typed, **{key: cls.name for key, cls in opened.items()}}

    def execute(self, kind: PluginType, code: Code, wanted: Container[object] = ()) -> Any:
        """The one class of this kind that a file defines. It is run again if its data has changed."""
        module = self.modules.get(code)
        if not module or data_files.changed(data_files.read_by(module.__name__)):
            module = code.run()
        kind.check(cls := kind.defined_in(module, code.path, wanted))
        self.modules[code] = module
        return cls


def plugin_type_of(cls: object) -> PluginType:
    for kind in PLUGIN_TYPES:
        if isclass(cls) and issubclass(cls, kind.base):
            return kind
    bases = (f"{kind.package}.{kind.base.__name__}" for kind in PLUGIN_TYPES if kind is not ACTOR)
    raise CoveyError(f"{cls!r} is not a subclass of {' or '.join(bases)}.")


def spelling(text: object) -> str:
    return str(text).strip().lower().replace("_", "-")


def is_file(source: object) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".py"


@cache  # by `sys.path`, because the search is slow and planning a sweep asks for every run
def _installed(kind: PluginType, *paths: str) -> dict[str, EntryPoint]:
    return {spelling(point.name): point for point in entry_points(group=f"covey.{kind.noun}s")}
