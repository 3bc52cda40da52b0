"""The arrays that scripts pass, with one column for each robot."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from covey.testbeds.robotarium.rps.checks import InputError

Poses = Annotated[np.ndarray, "3 robots"]
Points = Annotated[np.ndarray, "2 robots"]
Velocities = Annotated[np.ndarray, "2 robots"]  # (v, w), or a planar velocity
Row = Annotated[np.ndarray, "robots"]
Function = Callable[..., Any]  # a controller, mapping or certificate, as the `create_` functions return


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
    """The first rows and columns, for a function whose official version ignores any further ones."""
    array = np.asarray(array)
    return array[:rows, :columns] if array.ndim == 2 else array
