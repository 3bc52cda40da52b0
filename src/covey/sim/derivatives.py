"""Functions with custom derivatives. Their values are the usual ones."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from covey.sim.motion import Each, Vector

NEGLIGIBLE = 1e-7  # a vector this short is rounding error, and has no direction

Result = TypeVar("Result")


def differentiated_as(definition: Callable[..., Result], function: Callable[..., Result]) -> Callable[..., Result]:
    """Return `function` with the derivatives of `definition`, an equivalent that JAX can differentiate."""
    wrapped = jax.custom_jvp(lambda *arguments: function(*arguments))
    # The value must come from `function` too: under vmap, JAX assumes that the rule puts its batch on the same axis.
    wrapped.defjvp(lambda primals, tangents: (wrapped(*primals), jax.jvp(definition, primals, tangents)[1]))
    return wrapped


@jax.custom_jvp
def length(vector: Vector) -> Each:
    """The vector's length, with a derivative of 0 at the origin instead of NaN."""
    return jnp.sqrt(vector.dot(vector))


@jax.custom_jvp
def angle(vector: Vector) -> Each:
    """The vector's angle, with a derivative of 0 at the origin instead of NaN."""
    return jnp.arctan2(vector.y, vector.x)


@length.defjvp
def _(primals: tuple[Vector], tangents: Any) -> tuple[Each, Each]:
    return length(*primals), _over_length(*primals, power=1).dot(*tangents)


@angle.defjvp
def _(primals: tuple[Vector], tangents: Any) -> tuple[Each, Each]:
    return angle(*primals), _over_length(*primals, power=2).left().dot(*tangents)


def _over_length(vector: Vector, power: int) -> Vector:
    square = vector.dot(vector)
    usable = jnp.isfinite(square) & (square > NEGLIGIBLE**2)
    divisor = jnp.where(usable, square, 1) ** (power / 2)
    return Vector(*(jnp.where(usable, part, 0) / divisor for part in vector))
