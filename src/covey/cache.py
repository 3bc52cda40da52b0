"""What Covey keeps between commands. All of it can be deleted at any time."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_PROGRAM_BYTES = 2**30


def folder() -> Path:
    return Path(os.environ.get("COVEY_CACHE") or platformdirs.user_cache_path("covey"))


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache, unless the user has set one up. Call it before JAX is imported."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    programs = folder() / "programs"
    with suppress(OSError):  # a read-only home only makes the start slower
        programs.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(programs)
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(MOST_PROGRAM_BYTES)  # a limit also makes JAX take a lock
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
