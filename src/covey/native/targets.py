"""Making a kernel's functions known to XLA."""

from functools import cache
from pathlib import Path

import jax
import numpy as np

from covey.native import build


def obstacle(sources: Path, *targets: str) -> str | None:
    """Why the kernel in that folder cannot run here, or None if it can. The first call builds it if need be."""
    if (backend := jax.default_backend()) != "cpu":
        return f"it runs on a CPU, and JAX is using a {backend.upper()}"
    if jax.dtypes.canonicalize_dtype(float) != np.float32:
        return "it works in float32, and JAX is in 64-bit mode"
    return _register(sources, targets)


@cache
def _register(sources: Path, targets: tuple[str, ...]) -> str | None:
    try:
        library = build.load(sources)
    except build.BuildError as error:
        return str(error)
    for target in targets:
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(library[target]), platform="cpu")
    return None
