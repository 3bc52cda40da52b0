"""Checks on what a user gives the simulator's public functions. A traced array has only its shape checked."""

from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float

from covey.errors import CoveyError
from covey.sim.motion import Number


def rows(name: str, values: Any, *widths: int, robots: int | None = None) -> Float[Array, "robots width"]:
    """Return `values` as an array, and refuse it unless it is finite and has a row for each robot."""
    wanted = f"[{robots or 'robots'}, {' or '.join(map(str, widths))}]"
    try:
        with jax.ensure_compile_time_eval():
            array = jnp.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise CoveyError(f"{name} must be an array of numbers, with shape {wanted}.") from error

    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) == 2 and shape[1] in widths and shape[0] > 0 and robots in (None, shape[0])

    if not fits(array.shape):
        remedy = " Use jax.vmap for a batch of teams." if array.ndim > 2 else ""
        if fits(array.shape[::-1]):
            remedy = " Transpose it: a robot is a row here, and a column in the Robotarium."
        raise CoveyError(f"{name} must have shape {wanted}, not {list(array.shape)}.{remedy}")
    if not isinstance(array, Tracer) and not (finite := np.isfinite(np.asarray(array)).all(axis=1)).all():
        raise CoveyError(f"{name} must be finite, and row {finite.argmin()} is not.")
    return array


def number(name: str, value: Any, *, zero: bool = False) -> Number:
    """Return `value`, and refuse it unless it is one finite number above 0. `zero` also allows 0."""
    array = isinstance(value, jax.Array | np.ndarray)
    if array and value.shape:
        raise CoveyError(f"{name} must be one number, not shape {list(value.shape)}. Use jax.vmap to try several.")
    if isinstance(value, Tracer):
        return jnp.asarray(value, float)
    plain: Any = value.item() if array else value
    if (
        isinstance(plain, bool)
        or not isinstance(plain, Real)
        or not (0 < float(plain) < np.inf or (zero and plain == 0))
    ):
        raise CoveyError(f"{name} must be a finite number {'of at least' if zero else 'above'} 0, not {plain!r}.")
    return float(plain)
