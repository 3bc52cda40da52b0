"""The values that `covey tune` tries for a setting, which the setting declares in its annotation."""

import math
from dataclasses import dataclass
from numbers import Real

from covey.errors import CoveyError


@dataclass(frozen=True)
class Range:
    """The numbers that `covey.tune` tries for a setting, as in `weight: Annotated[float, Range(0.1, 10, log=True)]`.

    It does not limit what a user may set. A setting that is an `int` gets whole numbers.

    Attributes:
        low: The least value.
        high: The greatest value.
        log: Whether values are spread evenly on a logarithmic scale.
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(end, Real) and math.isfinite(end) for end in (self.low, self.high)):
            raise CoveyError(f"A range's ends must be finite numbers, not {self.low!r} and {self.high!r}.")
        if self.low >= self.high:
            raise CoveyError(f"The range from {self.low:g} to {self.high:g} is empty. Its first end must be the lower.")
        if self.log and self.low <= 0:
            raise CoveyError(f"A logarithmic range must begin above 0, not at {self.low:g}.")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (" on a log scale" if self.log else "")


@dataclass(frozen=True, init=False)
class Choice:
    """The values that `covey.tune` tries for a setting, as in `layers: Annotated[int, Choice(1, 2, 4)]`.

    Attributes:
        values: Numbers, strings or booleans.
    """

    values: tuple[float | str | bool, ...]

    def __init__(self, *values: float | str | bool) -> None:
        if not values or not all(isinstance(value, int | float | str) for value in values):
            raise CoveyError(f"A choice needs one or more numbers, strings or booleans, not {list(values)}.")
        object.__setattr__(self, "values", tuple(dict.fromkeys(values)))

    def __str__(self) -> str:
        return ", ".join(map(str, self.values))
