"""The settings that name a robot's or a map's file: finding the files, and naming the copies that a run keeps."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from covey.sim.lab import FILE_SETTINGS, File, Lab, names_a_file

FOLDER = "world"  # beside the settings file that names the copies


def located(tables: Any, home: Path) -> Any:
    """A settings file's tables, with each relative path taken from the file's folder, `home`."""
    return _mapped(tables, lambda key, x: str(home / Path(x).expanduser()) if names_a_file(key, x) else x)


def as_paths(tables: Any) -> Any:
    return _mapped(tables, lambda _, x: str(x.path) if isinstance(x, File) else x)


def as_copied(tables: Any) -> Any:
    return _mapped(tables, lambda _, x: f"{FOLDER}/{x}" if isinstance(x, File) else x)


def copies(lab: Lab) -> dict[str, bytes]:
    return {f"{FOLDER}/{name}": content for file in lab.files for name, content in file.copies.items()}


def checksum(files: list[File]) -> str:
    """Of what the files mean, so that a copy has its original's."""
    return hashlib.sha256(repr([file.value for file in files]).encode()).hexdigest()


def _mapped(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _mapped(x, change, f"{key}.{name}") for name, x in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(x, change, key) for x in value)
    section, _, name = key.rpartition(".")
    return change(name, value) if section.endswith(".world") and name in FILE_SETTINGS else value
