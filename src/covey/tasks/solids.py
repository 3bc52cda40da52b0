"""Solid obstacles, which a task returns from `obstacles`. The safety filter keeps robots off them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from covey.errors import CoveyError
from covey.sim.solids import MAX_SOLIDS, Solids
from covey.tasks import shapes

DISC_SIDES = 16  # the testbed's range sensors know only segments
CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
COLOUR = np.array([0.42, 0.44, 0.48])  # in pictures

Segments = Float[Array, "segments 2 2"]


class Solid(NamedTuple):
    """Several solids of one form, as `boxes`, `discs` and `walls` return them."""

    rows: Solids  # for the safety filter
    outline: Segments  # for range sensors
    picture: shapes.Shapes


Obstacles = Float[ArrayLike, "segments 2 2"] | Solid | Sequence[Solid]  # bare segments stop only rays


def boxes(centre: shapes.Place, size: shapes.Place) -> Solid:
    """Rectangles with a width along x and a height along y."""
    centre = _points("A box's centre", centre)
    half = jnp.broadcast_to(jnp.abs(_points("A box's size", size)) / 2, centre.shape)
    corners = centre[:, None] + half[:, None] * CORNERS
    return Solid(_rows(centre, (1.0, 0.0), half, 0.0), _sides(corners), shapes.boxes(centre, 2 * half, COLOUR))


def discs(centre: shapes.Place, radius: shapes.Amount) -> Solid:
    """Filled circles. Range sensors see each as a polygon of 16 sides."""
    centre, angles = _points("A disc's centre", centre), 2 * np.pi * np.arange(DISC_SIDES) / DISC_SIDES
    radius = jnp.broadcast_to(jnp.abs(jnp.asarray(radius, float)), len(centre))
    corners = centre[:, None] + radius[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return Solid(_rows(centre, (1.0, 0.0), 0.0, radius), _sides(corners), shapes.discs(centre, radius, COLOUR))


def walls(start: shapes.Place, end: shapes.Place) -> Solid:
    """Straight segments, with no thickness."""
    start, end = jnp.broadcast_arrays(_points("A wall's start", start), _points("A wall's end", end))
    length = jnp.linalg.norm(end - start, axis=1, keepdims=True)
    axis = jnp.where(length > 0, (end - start) / jnp.maximum(length, 1e-9), np.array([1.0, 0.0]))
    rows = _rows((start + end) / 2, axis, length / 2 * np.array([1, 0]), 0.0)
    return Solid(rows, jnp.stack([start, end], axis=1), shapes.lines(start, end, COLOUR))


def groups(obstacles: Obstacles) -> list[Solid]:
    """Flatten nested solids into a list. Anything else is refused, or robots would drive through it unnoticed."""
    given = jax.tree.leaves(obstacles, is_leaf=lambda x: isinstance(x, Solid | shapes.Shapes | Iterator))
    if odd := [x for x in given if not (isinstance(x, Solid | int | float) or hasattr(x, "shape"))]:
        kind = "shapes, which are only drawn" if isinstance(odd[0], shapes.Shapes) else f"a {type(odd[0]).__name__}"
        raise CoveyError(f"obstacles must return a list of solids.boxes, solids.discs or solids.walls, not {kind}.")
    found = [x for x in given if isinstance(x, Solid)]
    if 0 < len(found) < len(given):
        raise CoveyError("obstacles must return either solids or bare segments. Make the segments with solids.walls.")
    return found


def rows(obstacles: Obstacles) -> Solids | None:
    """Return the solids as the safety filter reads them, or None if there are none, which skips its checks."""
    count = sum(len(group.rows) for group in groups(obstacles))
    if count > MAX_SOLIDS:
        raise CoveyError(f"This task has {count} solids, and the limit is {MAX_SOLIDS}. Join some, or remove some.")
    return jnp.concatenate([group.rows for group in groups(obstacles)]) if count else None


def outlines(obstacles: Obstacles) -> Segments:
    """Every segment that range sensors detect, apart from the robots."""
    if found := groups(obstacles):
        return jnp.concatenate([x.outline for x in found])
    segments = jnp.asarray([] if obstacles is None else obstacles, float)
    if segments.size and segments.shape[-2:] != (2, 2):
        raise CoveyError(f"obstacles must return solids, or segments [count, 2, 2], not {list(segments.shape)}.")
    return segments.reshape(-1, 2, 2)


def _points(what: str, values: shapes.Place) -> Float[Array, "count 2"]:
    if (points := jnp.asarray(values, float)).shape[-1:] != (2,):
        raise CoveyError(f"{what} must have the shape [2] or [count, 2], not {list(points.shape)}.")
    return points.reshape(-1, 2)


def _rows(centre: Array, axis: ArrayLike | tuple[float, float], half: ArrayLike, radius: ArrayLike) -> Solids:
    pairs = (jnp.broadcast_to(jnp.asarray(x), centre.shape) for x in (centre, axis, half))
    return jnp.column_stack([*pairs, jnp.broadcast_to(radius, len(centre))])


def _sides(corners: Float[Array, "count corners 2"]) -> Segments:
    return jnp.stack([corners, jnp.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
