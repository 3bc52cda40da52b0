"""An arena's walls, which are the sides of its rectangle or those of its map. A look-up costs the same on any map."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from covey.sim.arena import Arena
from covey.sim.derivatives import length
from covey.sim.figures import Figure
from covey.sim.motion import Each, Vector
from covey.sim.solids import FAR, HalfPlane

if TYPE_CHECKING:  # it imports SciPy
    from covey.sim.maps import DistanceField

RIDGE = 0.5  # a gradient shorter than this lies midway between two walls, and points away from neither
TRACING_STEPS = 48


def distance(arena: Arena, point: Vector) -> Each:
    """The distance from each point to the nearest wall, which is negative inside one."""
    if arena.walls:
        return _interpolated(arena.walls, point)[0]
    return jnp.minimum(arena.half[0] - jnp.abs(point.x), arena.half[1] - jnp.abs(point.y))


def nearest_two(arena: Arena, point: Vector, step: Figure) -> tuple[HalfPlane, HalfPlane]:
    """Half-planes for each point's nearest walls. On a map, the second is the nearest from a `step` further out."""
    if arena.walls:
        first = _tangent(arena.walls, point)
        return first, _tangent(arena.walls, point.along(first.normal, step))
    (x, y), zero = (jnp.where(coordinate < 0, 1.0, -1.0) for coordinate in point), jnp.zeros_like(point.x)
    return HalfPlane(Vector(x, zero), zero + arena.half[0]), HalfPlane(Vector(zero, y), zero + arena.half[1])


def cast(arena: Arena, origin: Vector, ray: Vector, reach: float) -> Float[Array, "robots rays"]:
    """How far each ray goes before it meets a wall. Beyond `reach`, the result is only sure to be more than that."""
    if not (field := arena.walls):
        sides = zip(arena.half, origin, ray, strict=True)
        x, y = ((half - jnp.sign(way) * start) / jnp.maximum(jnp.abs(way), 1e-9) for half, start, way in sides)
        return jnp.maximum(jnp.minimum(x, y), 0)

    def advance(_: int, travelled: Array) -> Array:
        """Sphere tracing. A ray that grazes a wall may run out of steps, and then reads short."""
        gap = _interpolated(field, origin.along(ray, travelled))[0]
        going = (gap > field.spacing / 8) & (travelled <= reach)
        return travelled + jnp.where(going, jnp.maximum(gap, field.spacing / 2), 0)

    return jax.lax.fori_loop(0, TRACING_STEPS, advance, 0 * (origin.x + ray.x))


def _tangent(field: "DistanceField", point: Vector) -> HalfPlane:
    gap, gradient = _interpolated(field, point)
    slope = length(gradient)
    normal = Vector(*(jnp.where(slope < RIDGE, 0, part / jnp.maximum(slope, RIDGE)) for part in gradient))
    return HalfPlane(normal, jnp.where(slope < RIDGE, FAR, gap - normal.dot(point)))


def _interpolated(field: "DistanceField", point: Vector) -> tuple[Each, Vector]:
    """The bilinear interpolation of the field, and its gradient. Outside the map, they are those of its border."""
    (rows, columns), per_metre = field.values.shape, 1 / field.spacing
    x = jnp.clip((point.x - field.map.corner[0]) * per_metre, 0, columns - 1.5)
    y = jnp.clip((point.y - field.map.corner[1]) * per_metre, 0, rows - 1.5)
    index, across, up = y.astype(jnp.int32) * columns + x.astype(jnp.int32), x - jnp.floor(x), y - jnp.floor(y)
    a, b, c, d = jnp.take(field.flat, jnp.stack([index + x for x in (0, 1, columns, columns + 1)]), mode="clip")
    low, high = a + across * (b - a), c + across * (d - c)
    return low + up * (high - low), Vector((b - a + up * (d - c - b + a)) * per_metre, (high - low) * per_metre)
