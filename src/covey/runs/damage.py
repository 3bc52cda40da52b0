"""Detecting damaged files in a run folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from covey.errors import CoveyError
from covey.runs.arrays import Arrays

ZEROS = 16  # this many in a row count as a block. A lost disk sector leaves 128


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any error that the block raises while it parses this file as damage to the file."""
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
    """Weights that are not finite floats mean damage, because training stops before it would save them."""
    for name, array in weights.items():
        if not jnp.issubdtype(array.dtype, jnp.inexact):
            raise ValueError(f"{name} holds {array.dtype}, and not floats")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")


def zeroed(weights: Arrays) -> set[str]:
    """The arrays that hold a block of exact zeros."""
    return {name for name, array in weights.items() if b"\1" * ZEROS in (array == 0).tobytes()}
