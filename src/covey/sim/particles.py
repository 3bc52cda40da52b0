"""The particle world: unit masses on an open plane, which never collide."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

STEP = 0.1  # seconds
DAMPING = 0.75  # the share of its velocity that a particle keeps
DIRECTIONS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)], float)

Vectors = Float[Array, "robots 2"]


def coast(poses: Float[Array, "robots 3"], velocities: Vectors) -> Float[Array, "robots 3"]:
    """It uses the old velocities, so an action first moves a particle one step later. A heading stays 0."""
    return poses + jnp.pad(STEP * velocities, [(0, 0), (0, 1)])


def accelerate(velocities: Vectors, accelerations: Float[ArrayLike, "*robots"], directions: Vectors) -> Vectors:
    return DAMPING * velocities + STEP * jnp.asarray(accelerations)[..., None] * directions


def towards(positions: Vectors, targets: Vectors) -> Int[Array, " robots"]:
    """The push that points most nearly at each target. It never brakes, and so overshoots."""
    return ((targets - positions)[:, None] * DIRECTIONS).sum(axis=-1).argmax(axis=1)
