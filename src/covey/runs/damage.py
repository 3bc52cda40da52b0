"""Telling a damaged file of a run from a whole one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from covey.errors import CoveyError
from covey.runs.arrays import Arrays

ZEROS = 16  # in a row. A lost sector of a disk leaves 128


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong as the block makes sense of this file is the file's fault."""
    try:
        yield
    except PermissionError as error:
        raise CoveyError(f"Cannot read {path}: {error.strerror}. Ask its owner for access.") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CoveyError(f"{path} is missing or damaged. Copy the run again. ({reason})") from error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_numbers(weights: Arrays) -> None:
    """Training stops before it would save any of these."""
    for name, array in weights.items():
        if not jnp.issubdtype(array.dtype, jnp.inexact):
            raise ValueError(f"{name} holds {array.dtype}, and not floats")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")


def zeroed(weights: Arrays) -> set[str]:
    """The arrays that hold a block of exact zeros."""
    return {name for name, array in weights.items() if b"\1" * ZEROS in (array == 0).tobytes()}
