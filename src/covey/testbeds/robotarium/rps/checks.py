"""The checks of a script's arguments."""

from numbers import Real
from typing import Any

from covey.errors import CoveyError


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
