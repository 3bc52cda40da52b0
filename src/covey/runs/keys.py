"""Settings as people give them, in a file or on the command line, before anything is checked."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from covey.errors import CoveyError

Keys = Mapping[str, Any]  # by dotted name, or as nested tables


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
            raise CoveyError(f"A setting is given as KEY=VALUE, such as task.robots=6, not {text!r}.")
        try:
            keys[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = value
    return keys
