"""The barrier certificate in C++, because NumPy's calls cost more than their arithmetic on so few robots."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np


@cache
def library() -> ctypes.CDLL | None:
    """None if it cannot be built or loaded."""
    from covey.native.build import BuildError, load

    try:
        loaded = load(Path(__file__).parent, ["-ffp-contract=off"])  # so that every processor gives the same paths
    except BuildError:
        return None
    loaded.barrier.errcheck = _solved  # pyright: ignore[reportAttributeAccessIssue]
    return loaded


def _solved(status: int, *_: object) -> bool:
    if status < 0:
        raise MemoryError("The barrier certificate's quadratic program does not fit in memory.")
    return bool(status)


class Buffers:
    """The kernel's arguments. They are kept, since finding an array's address takes longer than the call."""

    def __init__(self, settings: Sequence[float], robots: int) -> None:
        self.settings, self._data = np.array(settings, float), np.zeros((5, robots))
        self.velocities, self.poses = self._data[:2], self._data[2:]
        self.arguments = ctypes.c_void_p(self.settings.ctypes.data), robots, ctypes.c_void_p(self._data.ctypes.data)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, int]]:
        """A copy needs addresses of its own."""
        return Buffers, (self.settings, self._data.shape[1])
