"""The arrays that scripts pass, and the checks of them."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from covey.errors import CoveyError

Poses = Float[np.ndarray, "3 robots"]
Points = Float[np.ndarray, "2 robots"]
Velocities = Float[np.ndarray, "2 robots"]  # (v, w), or a planar velocity
Row = Float[np.ndarray, " robots"]
Law = Callable[..., Any]


class InputError(CoveyError, AssertionError):
    """The official package asserts its arguments, so a script may catch either kind of error."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_positive(**numbers: Any) -> None:
    for name, value in numbers.items():
        require(isinstance(value, Real) and float(value) > 0, f"{name} must be a number above 0, not {value!r}.")


def require_not_negative(**numbers: Any) -> None:
    for name, value in numbers.items():
        require(isinstance(value, Real) and float(value) >= 0, f"{name} must be a number from 0 up, not {value!r}.")


def require_count(least: int, **numbers: Any) -> None:
    for name, value in numbers.items():
        require(
            isinstance(value, int) and value >= least, f"{name} must be a Python int from {least} up, not {value!r}."
        )


def matched(names: str, first: Any, first_rows: int, second: Any, second_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two arguments as plain arrays, each with that many rows and one column a robot."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim != 2 or len(first) != first_rows or second.shape != (second_rows, first.shape[1]):
        raise InputError(
            f"The {names} must have the shapes ({first_rows}, N) and ({second_rows}, N), with one column for each of "
            f"N robots, not {first.shape} and {second.shape}."
        )
    return first, second


def corner(array: Any, rows: int, columns: int | None = None) -> np.ndarray:
    """The part that a function reads, where the official one lets further rows and columns pass."""
    array = np.asarray(array)
    return array[:rows, :columns] if array.ndim == 2 else array
