"""Reading the code in an older run by the rules of the release that stored it."""

import sys
from collections.abc import Container
from functools import cache
from typing import Any, ClassVar

from covey.actors.scripted import own_name
from covey.config.keys import Keys
from covey.tasks import Task
from covey.tasks.declarations import DECLARATIONS


class Format3Task:
    """Up to format 3, declarations were found by their types, so a task could use their names, `obstacles`, `signals`
    and `speed_limits` for anything. Covey gets what it read then, and the task's own code gets what that code defines.
    """

    written: ClassVar[type[Task]]
    declared: ClassVar[dict[str, Any]]

    def __getattribute__(self, name: str) -> Any:
        value, reader = super().__getattribute__(name), sys._getframe(1).f_globals.get("__name__", "")
        if not reader.startswith("covey."):
            return value
        if name == "obstacles" and not callable(value):
            return Task.obstacles.__get__(self)
        if name in ("speed_limits", "signals"):
            return getattr(Task, name).__get__(self)
        return type(self).declared.get(name, value)


@cache
def as_format_3(cls: type[Task]) -> type[Task]:
    attributes = [x for base in cls.__mro__ for x in vars(base).values()]
    declared = {kind.attribute: next((x for x in attributes if isinstance(x, kind)), None) for kind in DECLARATIONS}
    return type(cls.__name__, (Format3Task, cls), {"written": cls, "declared": declared, "__module__": cls.__module__})


def as_written(cls: type[Task]) -> type[Task]:
    return cls.written if issubclass(cls, Format3Task) else cls


def with_own_actor(keys: Keys, copies: Container[str]) -> Keys:
    """The actor in a run's own file may have been stored under a name that Covey has taken since."""
    return {**keys, "run.actor": own_name(keys["run.actor"])} if "actor" in copies and "run.actor" in keys else keys
