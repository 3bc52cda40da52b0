"""What Covey keeps between commands. All of it can be deleted at any time."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

MAX_CACHE_BYTES = 2**30
LOCK_SECONDS = 10


def folder() -> Path:
    return Path(os.environ.get("COVEY_CACHE") or platformdirs.user_cache_path("covey"))


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache, unless the user has set one up. Call it before JAX is imported."""
    programs = folder() / "programs"
    if os.environ.get("JAX_COMPILATION_CACHE_DIR", str(programs)) != str(programs):  # a sweep's workers inherit ours
        return
    with suppress(OSError):  # with a read-only home, commands still work, but start more slowly
        programs.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(programs)
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(MAX_CACHE_BYTES)  # a limit also makes JAX take a lock
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        if _half_written(programs):
            from filelock import FileLock  # importing it would slow every trial of `covey run`

            with FileLock(programs / ".lockfile", timeout=LOCK_SECONDS):  # JAX's lock, as it may be writing now
                for entry in _half_written(programs):
                    entry.unlink()


def _half_written(programs: Path) -> list[Path]:
    """Find cached programs without an access-time file. While there is one, JAX caches nothing more."""
    names = {path.name for path in programs.iterdir()}
    return [programs / x for x in names if x.endswith("-cache") and x.removesuffix("-cache") + "-atime" not in names]
