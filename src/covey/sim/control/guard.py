"""The rule by which the testbed rejects an experiment, and the guard that enforces it."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from covey.sim.constants import ARENA, COLLISION_DISTANCE, COLLISION_REACH
from covey.sim.dynamics import Safety
from covey.sim.motion import Pose, Vector
from covey.sim.solids import TOUCH, Solids, distances, gap

GUARD_MARGIN = 0.005


def _squared_gaps(own: Vector, others: Vector) -> Float[Array, "robots robots *batch"]:
    """From each of `others` (rows) to each of `own` (columns). A robot is infinitely far from itself."""
    offset = own.minus(Vector(others.x[:, None], others.y[:, None]))
    robots = len(own.x)
    itself = np.eye(robots, dtype=bool).reshape(robots, robots, *[1] * (own.x.ndim - 1))
    return jnp.where(itself, jnp.inf, offset.dot(offset))


def count_violations(pose: Pose, guarded: Bool[Array, " robots *batch"], solids: Solids | None = None) -> Safety:
    """One tick's counts."""
    point = pose.ahead(COLLISION_REACH)
    too_close = _squared_gaps(point, point) <= COLLISION_DISTANCE**2
    outside = (jnp.abs(pose.centre.x) > ARENA[0]) | (jnp.abs(pose.centre.y) > ARENA[1])
    return Safety(
        too_close.sum(axis=(0, 1), dtype=jnp.int32) // 2,
        outside.sum(axis=0, dtype=jnp.int32),
        guarded.sum(axis=0, dtype=jnp.int32),
        jnp.zeros(guarded.shape[1:], jnp.int32),
        None if solids is None else (gap(solids, pose.centre) <= TOUCH).sum(axis=0, dtype=jnp.int32),
    )


def guard(old: Pose, new: Pose, allowance: float = 0.0, solids: Solids | None = None) -> Bool[Array, " robots *batch"]:
    """Which robots must stay at `old` for this tick.

    Every robot ends the tick at its old pose or its new one, and a move is checked against both of every other
    robot's. So whoever else is held, no gap falls below the rule plus the margin, or shrinks if it is already there.
    Each robot may be `allowance` from where it seems to be.
    """
    old_point, new_point = old.ahead(COLLISION_REACH), new.ahead(COLLISION_REACH)
    allowed = jnp.minimum(_squared_gaps(old_point, old_point), (COLLISION_DISTANCE + GUARD_MARGIN + 2 * allowance) ** 2)
    nearest = jnp.minimum(_squared_gaps(new_point, old_point), _squared_gaps(new_point, new_point))
    held = (nearest - allowed).min(axis=0) < 0
    for before, after, half in zip(old.centre, new.centre, ARENA, strict=True):
        held |= jnp.abs(after) > jnp.maximum(jnp.abs(before), half - GUARD_MARGIN - allowance)
    if solids is not None:
        before, after = (distances(solids, pose.centre)[0] for pose in (old, new))
        held |= (after < jnp.minimum(before, TOUCH + GUARD_MARGIN + allowance)).any(axis=0)
    return held
