"""Tasks and networks from outside Covey: a file, an installed package, or a class registered from Python."""

import hashlib
import sys
from functools import partial
from importlib.metadata import entry_points
from inspect import isclass
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast

from covey.config.conformance import check_class, check_name
from covey.config.user_errors import explained
from covey.errors import CoveyError, require_known
from covey.nets.networks import NETWORKS
from covey.nets.user import RobotNetwork, UserNetwork
from covey.tasks import TASKS, Task

GROUP = "covey.tasks"
MOST_SOURCE_BYTES = 2**22
BUILT_IN_NETWORKS = tuple(NETWORKS)

TaskSource = str | PathLike | type[Task]  # a name, a Python file or a class
Plugin = TypeVar("Plugin", bound=type)

_registered: dict[str, type[Task]] = {}
_executed: dict[bytes, type[Task]] = {}  # the same text always gives the same class, so that settings compare equal


def register(cls: Plugin) -> Plugin:
    """Make a task or a network known by its `name` in this process. It serves as a decorator."""
    if isclass(cls) and issubclass(cls, Task):
        check_class(cls)
        _registered[cls.name] = cls
    elif isclass(cls) and issubclass(cls, RobotNetwork):
        check_name(cls, BUILT_IN_NETWORKS)
        NETWORKS[cls.name] = partial(UserNetwork, cls)
    else:
        raise CoveyError(f"{cls!r} is not a subclass of covey.tasks.Task or of covey.nets.RobotNetwork.")
    return cast(Plugin, cls)


def task_name(text: object) -> str:
    return str(text).strip().lower().replace("_", "-")


def task_names() -> list[str]:
    return list(dict.fromkeys([*TASKS, *_registered, *(task_name(x.name) for x in entry_points(group=GROUP))]))


def find_task(name: object) -> type[Task]:
    """By name alone, which is all that a stored file can ask for."""
    spelt = task_name(name)
    if found := TASKS.get(spelt) or _registered.get(spelt):
        return found
    require_known("task", spelt, task_names())
    point = next(x for x in entry_points(group=GROUP) if task_name(x.name) == spelt)
    try:
        cls = point.load()
    except Exception as error:
        raise CoveyError(f"The installed task {spelt} ({point.value}) does not import: {error!r}") from error
    if not (isclass(cls) and issubclass(cls, Task)) or getattr(cls, "name", None) != spelt:
        raise CoveyError(f"The entry point {point.name} = {point.value} must be a Task whose name is {spelt!r}.")
    return register(cls)


def is_file(task: object) -> bool:
    return isinstance(task, str | PathLike) and Path(task).suffix.lower() == ".py"


def open_task(task: TaskSource) -> type[Task]:
    """The task that the user has named. Naming a file is asking to run it."""
    if isclass(task):
        return task if task in TASKS.values() or source_of(task) else register(task)
    return execute(read_source(Path(task)), Path(task)) if is_file(task) else find_task(task)


def read_source(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_SOURCE_BYTES:
            raise CoveyError(f"{path} is over {MOST_SOURCE_BYTES:,} bytes, which is the limit for a task's file.")
        return path.read_bytes()
    except OSError as error:
        raise CoveyError(f"Cannot read the task file {path}: {error.strerror}. `covey new` starts one.") from error


def was_executed(source: bytes) -> bool:
    return source in _executed


def source_of(cls: type) -> bytes | None:
    """The text of the file that a task came from, if it came from one."""
    return next((source for source, found in _executed.items() if found is cls), None)


def execute(source: bytes, path: Path) -> type[Task]:
    """The one task that a file defines."""
    if source in _executed:
        return _executed[source]
    # It gets no `__file__`, as a run keeps this text alone, and nothing that lay beside it.
    module = ModuleType(f"covey_task_{hashlib.sha256(source).hexdigest()[:16]}")
    sys.modules[module.__name__] = module  # where dataclasses look for a class's annotations
    with explained({str(path)}, f"In {path}"):
        exec(compile(source, str(path), "exec"), vars(module))
    classes = {x for x in vars(module).values() if isclass(x) and x.__module__ == module.__name__}
    tasks = [x for x in classes if issubclass(x, Task) and not classes.intersection(x.__subclasses__())]
    if len(tasks) != 1:
        found = " and ".join(sorted(x.__name__ for x in tasks)) or "none"
        raise CoveyError(f"{path} must define one subclass of covey.tasks.Task, and it has {found}.")
    check_class(tasks[0])
    return _executed.setdefault(source, tasks[0])
