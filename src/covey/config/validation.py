"""Values that people typed, checked against the annotations of a dataclass."""

import reprlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from annotated_types import Interval
from pydantic import ConfigDict, TypeAdapter, ValidationError

from covey.config.jaxrobotarium import require_setting
from covey.errors import CoveyError, require_known
from covey.ranges import Choice, Range

Section = TypeVar("Section")


@cache  # planning a sweep asks about 70 times a run
def options(cls: type) -> Mapping[str, Any]:
    """The annotation of each field, by name."""
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in fields(cls) if field.metadata.get("setting", True)}


def declared_range(hint: Any) -> Range | Choice | None:
    """The values that a search tries for a setting with this annotation."""
    return next((x for x in reversed(get_args(hint)) if isinstance(x, Range | Choice)), None)


def defaults_of(cls: type) -> dict[str, Any]:
    return {x.name: x.default_factory() if callable(x.default_factory) else x.default for x in fields(cls)}


def values_of(section: object) -> dict[str, Any]:
    return {name: value for name, value in asdict(cast(Any, section)).items() if name in options(type(section))}


def build(cls: type[Section], section: str, values: Mapping[str, object], **given: object) -> Section:
    hints = options(cls)
    for name in values:
        require_setting(f"{section}.{name}", [f"{section}.{known}" for known in hints])
    return cls(**{name: _check(f"{section}.{name}", hints[name], value) for name, value in values.items()}, **given)


def _check(key: str, hint: Any, value: object) -> object:
    if get_origin(hint) is Literal:
        require_known(key, value, get_args(hint))
        return value
    try:
        if "bool" in str(hint) or not _holds_bool(value):  # pydantic would read `true` as 1
            return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False)).validate_python(_frozen(value))
    except ValidationError:
        pass
    raise CoveyError(f"{key} must be {describe(hint)}, not {reprlib.repr(value)}.")


def _frozen(value: object) -> object:
    """Settings are hashed, and a plain `tuple` annotation would leave inner lists as they are."""
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _holds_bool(value: object) -> bool:
    return any(map(_holds_bool, value)) if isinstance(value, list | tuple) else isinstance(value, bool)


def describe(hint: Any) -> str:
    if said := [x for x in get_args(hint) if isinstance(x, str)]:
        return said[0]
    kind, *limits = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "a string"}.get(kind, str(kind))
    for limit in (x for x in limits if not isinstance(x, Range | Choice)):
        if not isinstance(limit, Interval) or limit.le is None or (limit.ge, limit.gt) == (None, None):
            return f"{words} within {limit}"  # in a user's task
        if limit.ge == limit.le:
            return f"{limit.le:,}"
        least = f"from {limit.ge:,} to" if limit.gt is None else f"above {limit.gt:,} and at most"
        words += f" {least} {limit.le:,}".removesuffix(".0")
    return words
