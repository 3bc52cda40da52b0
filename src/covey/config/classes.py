"""What a user's class must have, as far as can be told without tracing it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, asdict, fields
from functools import partial
from inspect import get_annotations, isfunction
from typing import Any

import tomli_w

from covey.config import data_files
from covey.config.code import code_of, package_of
from covey.config.migrations import Format3Task
from covey.config.user_errors import explained
from covey.errors import CoveyError, place_of
from covey.tasks.declarations import DECLARATIONS

NAME = re.compile(r"[a-z][a-z0-9-]{0,59}")  # it goes into the names of folders
LIBRARIES = ("dataclasses", "equinox.", "jax.", "typing")  # which add methods to a class


def is_users(cls: type) -> bool:
    return package_of(cls) != "covey"


@contextmanager
def in_code_of(cls: type, title: str = "") -> Iterator[None]:
    """Explains what goes wrong in the code of a user's class, and notes the data files that it reads."""
    if not is_users(cls):
        yield
        return
    members = [x for base in cls.__mro__ if is_users(base) for x in vars(base).values()]
    functions = filter(isfunction, (x.func if isinstance(x, partial) else x for x in members))
    files = {x.__code__.co_filename for x in functions if not str(x.__module__).startswith(LIBRARIES)}
    files = {file for file in files if not file.startswith("<")} | (code.files if (code := code_of(cls)) else set())
    with explained(files, f"In {title or cls.__name__}"), data_files.recorded(files, _reader(cls)):
        yield


def data_of(cls: type) -> data_files.Checksums:
    """The data files that a class's code has read in this process."""
    return data_files.read_by(_reader(cls))


def _reader(cls: type) -> object:
    return package_of(cls) if code_of(cls) else cls


def check_task(cls: Any) -> None:
    _check_class(cls, "task")
    if not isinstance(getattr(cls, "headline", None), str):
        raise CoveyError(f'{cls.__name__} needs a line such as headline = "success", to name its headline metric.')
    for name in {"name", "headline"} & {option.name for option in fields(cls)}:
        raise CoveyError(f"In {cls.__name__}, an annotation makes {name} an option. Write {name} = ... without one.")
    _check_options(cls)


def check_declarations(task: Any) -> None:
    """Covey reads a few of a task's attributes by name, so none may be misnamed or have another meaning."""
    if isinstance(task, Format3Task):
        return
    cls = type(task)
    title = f"{place_of(cls)}: in {cls.__name__}"
    attributes = {name: x for base in reversed(cls.__mro__) for name, x in vars(base).items()} | vars(task)
    for kind in DECLARATIONS:
        for name in (name for name, x in attributes.items() if isinstance(x, kind) and name != kind.attribute):
            raise CoveyError(f"{title}, rename {name} to {kind.attribute}, where Covey reads a {kind.__name__}.")
        if not isinstance(getattr(task, kind.attribute), kind | None):
            raise CoveyError(
                f"{title}, {kind.attribute} must be a {kind.__name__} or None. If it means something else, rename it."
            )
    for name, result in {"obstacles": "solids", "speed_limits": "speeds", "signals": "named arrays"}.items():
        if not callable(getattr(task, name)):
            raise CoveyError(f"{title}, {name} must be a method that returns {result}. Give this one another name.")


def check_network(cls: Any) -> None:
    _check_class(cls, "network")


def check_algorithm(cls: Any) -> None:
    _check_class(cls, "algorithm")
    _check_options(cls)


def require_storable(section: Any) -> None:
    for name, value in asdict(section).items():
        try:
            hash(value)  # as a key of compiled programs
            tomli_w.dumps({name: value})
        except TypeError:
            raise CoveyError(f"The option {name} must be a number, a string, a bool or a tuple of these.") from None


def _check_class(cls: Any, noun: str) -> None:
    name, title = getattr(cls, "name", None), f"{place_of(cls)}: {cls.__name__}"
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise CoveyError(f'{title} needs a line such as name = "my-name": small letters, digits and hyphens.')
    if "__dataclass_fields__" not in vars(cls) and get_annotations(cls):
        raise CoveyError(f"Put @dataclass(frozen=True, kw_only=True) on the line above class {cls.__name__}.")
    if cls.__abstractmethods__:
        raise CoveyError(f"{title} lacks {', '.join(sorted(cls.__abstractmethods__))}, which every {noun} must have.")


def _check_options(cls: Any) -> None:
    for option in (option for option in fields(cls) if option.name != "name"):
        untyped = option.name in vars(cls) and option.name not in get_annotations(cls)
        if untyped or (option.default, option.default_factory) == (MISSING, MISSING):
            raise CoveyError(
                f"{place_of(cls)}: the option {option.name} needs a type and a default, as in `{option.name}: int = 4`."
            )
