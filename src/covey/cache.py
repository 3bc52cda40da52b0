"""What Covey keeps between commands. All of it can be deleted at any time."""

import os
from pathlib import Path

import platformdirs

MOST_PROGRAM_BYTES = 2**30


def folder() -> Path:
    return Path(os.environ.get("COVEY_CACHE") or platformdirs.user_cache_path("covey"))


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache, unless the user has set one up. It is process-wide, so only commands do this."""
    import jax

    programs = folder() / "programs"
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        programs.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # a read-only home only makes the start slower
    jax.config.update("jax_compilation_cache_dir", str(programs))
    jax.config.update("jax_compilation_cache_max_size", MOST_PROGRAM_BYTES)  # a limit also makes JAX lock the folder
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
