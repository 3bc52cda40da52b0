"""The names of run folders."""

import re
import zlib
from typing import Any

from covey.config.settings import Settings

MAX_NAME_BYTES = 200  # of the 255 that file systems allow
ALWAYS_IN_NAME = ("task.name", "algo.name", "net.name", "run.actor", "run.seed")


def run_name(settings: Settings, varied: list[str]) -> str:
    keys = settings.as_keys()
    words = [settings.task.name, settings.method, *([keys["net.name"]] if "net.name" in keys else [])]
    words += [f"{key.split('.')[1]}={brief(key, keys[key])}" for key in varied if key in keys]
    stem = re.sub(r"[^\w.+=-]", "_", "-".join(words))  # a value may be any text
    stem = stem.encode()[:MAX_NAME_BYTES].decode(errors="ignore")  # the cut may fall within a character
    return f"{stem}-seed{keys['run.seed']}" if "run.seed" in keys else stem


def brief(key: str, value: Any) -> str:
    """A setting's value in a name. A list is too long, and gets a checksum, unless it is of a few words."""
    if key in ("task.sensors", "world.drawn", "world.fleet", "run.sides"):
        return "+".join(value) or "none"
    return f"{zlib.crc32(repr(value).encode()):08x}" if isinstance(value, tuple) else str(value)
