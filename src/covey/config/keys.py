"""Settings as people give them, in a file or on the command line, before anything is checked."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from covey.config import world_files
from covey.config.jaxrobotarium import refuse_yaml
from covey.errors import CoveyError

Keys = Mapping[str, Any]  # by dotted name, or as nested tables

MAX_DEPTH = 20
MAX_DIGITS = 300  # so that a whole number is a float too


def dotted(tables: Keys) -> dict[str, Any]:
    keys = {}
    for name, value in tables.items():
        inner = {f"{name}.{k}": v for k, v in dotted(value).items()} if isinstance(value, Mapping) else {name: value}
        keys |= inner
    return keys


def of_arguments(named: Keys, settings: Keys | None) -> dict[str, Any]:
    """The keys that a job's arguments give. `settings` overrides the named ones, of which None means left out."""
    return {key: value for key, value in named.items() if value is not None} | dotted(settings or {})


def read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CoveyError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CoveyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    try:
        return world_files.located(_parse(text, str(path)), path.parent)
    except tomllib.TOMLDecodeError as error:
        refuse_yaml(path, text)
        # Quoting the line shows up invisible characters, such as a pasted no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1][:200]
        raise CoveyError(
            f'{path} is not valid TOML: {error}, in {line!r}. Lines look like [world] or barrier = "robust".'
        ) from error


def _parse(text: str, what: str) -> dict[str, Any]:
    """Parse TOML, refusing nesting and numbers that would pass Python's limits on recursion and on digits."""
    deep = CoveyError(
        f"{what} nests lists or tables more than {MAX_DEPTH} deep. No setting is so deep, so check its brackets."
    )
    long = CoveyError(f"{what} holds a number of more than {MAX_DIGITS} digits. No setting is so large.")
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise deep from None
    except ValueError as error:
        raise long from error
    level: list[Any] = [tables]
    for _ in range(MAX_DEPTH + 1):
        nested = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        level = [value for values in nested for value in values]
        if any(isinstance(value, int) and abs(value) >= 10**MAX_DIGITS for value in level):
            raise long
    if any(isinstance(value, dict | list) for value in level):
        raise deep
    return tables


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """The command line's KEY=VALUE. A value is read as in a file, except that a word needs no quotes."""
    keys = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise CoveyError(f"A setting is given as KEY=VALUE, such as task.robots=6, not {text!r}.")
        try:
            keys[key] = _parse(f"value = {value}", key)["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = value
    return keys


def by_side(texts: Iterable[str]) -> dict[str, str]:
    """The SIDE=ACTOR of `--side` and of `run.sides`."""
    actors = {}
    for text in texts:
        side, _, actor = (part.strip() for part in text.partition("="))
        if not (side and actor):
            raise CoveyError(f"A side is given as SIDE=ACTOR, such as prey=expert or prey=runs/mine, not {text!r}.")
        if side in actors:
            raise CoveyError(f"The side {side} is given twice. Give it one actor.")
        actors[side] = actor
    return actors
