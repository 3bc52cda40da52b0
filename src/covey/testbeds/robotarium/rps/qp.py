"""The nearest point of a polyhedron, by the dual active-set method of Goldfarb and Idnani (1983).

`kernel/barrier.cc` takes the same steps.
"""

from typing import Annotated

import numpy as np

Variables = Annotated[np.ndarray, "variables"]

VIOLATED = 1e-11  # the distance past a constraint that counts
DEPENDENT = 1e-16  # a unit normal lies in the span of the active ones if the rest has a smaller square
BLOCKING = 1e-12


def nearest(
    wanted: Variables,
    rows: Annotated[np.ndarray, "constraints variables"],
    bounds: Annotated[np.ndarray, "constraints"],
) -> Variables | None:
    """The x nearest to `wanted` with `rows @ x <= bounds`, or None if there is none or an input is NaN."""
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-100)
    if not np.isfinite(wanted.sum() + lengths.sum()) or np.isnan(bounds).any():
        return None
    x, size, count = wanted.copy(), len(wanted), 0
    if not len(rows):
        return x
    # The first `count` rows hold the active constraints: their normals, the pseudo-inverse of those, and multipliers.
    normals, inverse = np.empty((2, size, size))
    multipliers, active = np.empty(size), np.empty(size, int)
    for _ in range(10 * (size + len(rows))):
        excess = (rows @ x - bounds) / lengths
        excess[active[:count]] = 0
        worst = excess.argmax()
        if excess[worst] <= VIOLATED:
            return x
        normal, left, multiplier = rows[worst] / lengths[worst], excess[worst], 0.0
        while True:
            shares, rest = np.zeros(count), normal
            for _ in range(2):  # the second pass removes the first one's rounding error
                more = inverse[:count] @ rest
                shares, rest = shares + more, rest - more @ normals[:count]
            square = rest @ rest if count < size else 0.0
            full = left / square if square > DEPENDENT else np.inf
            blocking = np.flatnonzero(shares > BLOCKING)
            ratios = multipliers[blocking] / shares[blocking]
            step = min(full, ratios.min(initial=np.inf))
            if step == np.inf:
                return None
            multipliers[:count] -= step * shares
            multiplier += step
            if full < np.inf:
                x -= step * rest
                left -= step * square
            if step == full:
                break
            leaving, count = blocking[ratios.argmin()], count - 1
            gone = inverse[leaving].copy()
            for array in (normals, inverse, multipliers, active):
                array[leaving] = array[count]
            inverse[:count] -= (inverse[:count] @ gone / (gone @ gone))[:, None] * gone
        normals[count], inverse[count], multipliers[count], active[count] = normal, rest / square, multiplier, worst
        inverse[:count] -= shares[:, None] * inverse[count]
        count += 1
    return None
