"""A scene as plain shapes, which pictures and the testbed's projector both draw.

A scene is traced like the rest of a task, so it always has the same shapes. An opacity of 0 hides one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

# Okabe and Ito's palette for colour-blind readers, with a redder red.
GREEN, RED, BLUE, ORANGE, PURPLE, SKY = PALETTE = (
    np.array([(0, 158, 115), (208, 55, 45), (0, 114, 178), (230, 159, 0), (204, 121, 167), (86, 180, 233)]) / 255
)
INK = np.array([0.15, 0.15, 0.18])

Place = Float[ArrayLike, "*count 2"]
Arrays = tuple[Array, Array, Array, Array]
Colour = Float[ArrayLike, "*count 3"]
Amount = Shaped[ArrayLike, "*count"]
DIGIT_WIDTH = 0.64  # as a fraction of the digit's height, in Matplotlib's font


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shapes:
    """Several shapes of one form. Later entries of a scene lie on top of earlier ones."""

    centre: Float[Array, "count 2"]
    size: Float[Array, "count 2"]  # width and height
    colour: Float[Array, "count 4"]
    text: Int[Array, " count"]  # which of `texts` a label shows
    form: Literal["box", "disc", "ring", "line", "label"] = field(metadata={"static": True})
    texts: tuple[str, ...] = field(default=(), metadata={"static": True})


def _arrays(centre: Place, size: ArrayLike, colour: Colour, opacity: Amount, text: Amount = 0) -> Arrays:
    centre = jnp.asarray(centre, float).reshape(-1, 2)
    count = len(centre)
    size, colour, opacity, text = map(jnp.asarray, (size, colour, opacity, text))  # each may be a list or a tuple
    rgba = jnp.column_stack([jnp.broadcast_to(colour, (count, 3)), jnp.broadcast_to(opacity, (count,))])
    size, text = jnp.broadcast_to(size, (count, 2)), jnp.broadcast_to(text, (count,))
    return centre, size.astype(float), rgba.astype(float), text.astype(int)


def boxes(centre: Place, size: Place, colour: Colour, opacity: Amount = 1.0) -> Shapes:
    """Filled rectangles, whose `size` is a width and a height."""
    return Shapes(*_arrays(centre, size, colour, opacity), "box")


def discs(centre: Place, radius: Amount, colour: Colour, opacity: Amount = 1.0) -> Shapes:
    """Filled circles."""
    return Shapes(*_arrays(centre, 2 * jnp.asarray(radius)[..., None], colour, opacity), "disc")


def rings(centre: Place, radius: Amount, colour: Colour, opacity: Amount = 1.0) -> Shapes:
    """The outlines of circles."""
    return Shapes(*_arrays(centre, 2 * jnp.asarray(radius)[..., None], colour, opacity), "ring")


def lines(start: Place, end: Place, colour: Colour, opacity: Amount = 1.0) -> Shapes:
    """Straight lines, each from its `start` to its `end`."""
    start, end = jnp.asarray(start), jnp.asarray(end)
    # A line is stored as the diagonal of a box, whose width or height may be negative.
    return Shapes(*_arrays((start + end) / 2, end - start, colour, opacity), "line")


def labels(centre: Place, texts: Sequence[str], colour: Colour = INK, height: float = 0.07) -> Shapes:
    """Texts that never change, one for each centre."""
    return Shapes(*_arrays(centre, height, colour, 1.0, np.arange(len(texts))), "label", tuple(texts))


def numerals(centre: Place, values: Amount, digits: int = 1, colour: Colour = INK, height: float = 0.07) -> Shapes:
    """Whole numbers of up to `digits` digits, which may change. A negative number is not shown."""
    values, place = jnp.asarray(values).astype(int).reshape(-1, 1), np.arange(digits)
    shown = (values >= 10**place) | ((values == 0) & (place == 0))
    shift = DIGIT_WIDTH * height * ((shown.sum(axis=1, keepdims=True) - 1) / 2 - place)
    centres = jnp.asarray(centre).reshape(-1, 1, 2) + shift[..., None] * np.array([1, 0])
    arrays = _arrays(centres, height, colour, shown.ravel(), (values // 10**place % 10).ravel())
    return Shapes(*arrays, "label", tuple("0123456789"))


def forms(scene: Sequence[Shapes]) -> list[tuple[str, tuple[str, ...]]]:
    """Return the form and texts of each entry, which are the static part of a scene."""
    return [(shapes.form, shapes.texts) for shapes in scene]
