"""Solid obstacles. Each is a box, which may be turned and rounded: a disc has no sides, and a wall has no width."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from covey.sim.derivatives import length
from covey.sim.motion import Each, Vector

MAX_SOLIDS = 32
REFRESH_TICKS = 10  # the ticks between two searches for each robot's nearest solids
FAR = 100.0

# A row has the centre, the cosine and sine of the angle, half of the width and height, and the radius of the rounding.
Solids = Float[Array, "*batch solids 7"]
PerSolid = Float[Array, "solids robots *batch"]


class HalfPlane(NamedTuple):
    """A half-plane that contains a convex solid, so its distance never overstates the distance to that solid."""

    normal: Vector  # away from the solid, and zero inside it
    offset: Each

    def distance(self, point: Vector) -> Each:
        return self.normal.dot(point) + self.offset


def distances(solids: Solids, point: Vector) -> tuple[PerSolid, Vector]:
    """The distance from each solid's surface to each point, and that distance's gradient."""
    x, y, cos, sin, half_width, half_height, radius = solids.T[:, :, None]
    axis, offset = Vector(cos, sin), point.minus(Vector(x, y))
    along, across = offset.dot(axis), offset.dot(axis.left())
    beyond = Vector(
        along - jnp.clip(along, -half_width, half_width), across - jnp.clip(across, -half_height, half_height)
    )
    distance = length(beyond)
    along, across = (part / jnp.maximum(distance, 1e-6) for part in beyond)
    return distance - radius, Vector(along * cos - across * sin, along * sin + across * cos)


def gap(solids: Solids, point: Vector) -> Each:
    """The distance from each point to the nearest solid."""
    return distances(solids, point)[0].min(axis=0)


def meets(solids: Solids, start: Vector, end: Vector) -> Bool[Array, "rows columns"]:
    """Whether each segment meets a solid, by the separating axis theorem. A solid here is a box, a wall or a disc."""
    x, y, cos, sin, half_width, half_height, radius = solids.T[:, :, None, None]
    half = Vector((end.x - start.x) / 2, (end.y - start.y) / 2)
    axis, middle = Vector(cos, sin), start.along(half, 1).minus(Vector(x, y))
    along, across = jnp.abs(half.dot(axis)), jnp.abs(half.dot(axis.left()))
    box = (
        (jnp.abs(middle.dot(axis)) <= half_width + along)
        & (jnp.abs(middle.dot(axis.left())) <= half_height + across)
        & (jnp.abs(middle.dot(half.left())) <= half_width * across + half_height * along)
    )
    nearest = middle.along(half, jnp.clip(-middle.dot(half) / half.dot(half), -1, 1))
    return (box | (nearest.dot(nearest) < radius**2)).any(axis=0)


def nearest_two(solids: Solids, point: Vector) -> tuple[HalfPlane, HalfPlane]:
    """The half-planes of each point's two nearest solids, enough for a corner or a doorway. The guard checks all."""
    distance, normal = distances(solids, point)
    index, planes = np.arange(len(distance)).reshape(-1, *[1] * point.x.ndim), []
    for _ in range(2):
        nearest = index == distance.argmin(axis=0)
        away = Vector(*(jnp.where(nearest, part, 0).sum(axis=0) for part in normal))
        planes.append(HalfPlane(away, distance.min(axis=0) - away.dot(point)))
        distance = jnp.where(nearest, FAR, distance)
    return planes[0], planes[1]
