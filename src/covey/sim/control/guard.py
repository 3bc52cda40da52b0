"""The guard behind the barrier, which holds a robot still if its move could be a violation."""

import jax.numpy as jnp

from covey.sim.arena import Arena
from covey.sim.control.parameters import parameters_of
from covey.sim.motion import Pose
from covey.sim.robots import Robot
from covey.sim.safety import Active, Flags, squared_gaps
from covey.sim.solids import Solids, distances


def guard(
    robot: Robot,
    arena: Arena,
    old: Pose,
    new: Pose,
    allowance: float = 0.0,
    solids: Solids | None = None,
    active: Active = None,
) -> Flags:
    """Which robots must stay at `old` for this tick.

    Every robot ends the tick at its old pose or its new one, and a move is checked against both of every other
    robot's. So whoever else is held, no gap falls below the rule plus the margin, or shrinks if it is already there.
    `allowance` is how far each robot may be from its given pose.
    """
    margin = parameters_of(robot).guard_margin
    before, after = old.ahead(robot.collision_reach), new.ahead(robot.collision_reach)
    least = robot.collision_distance + margin + 2 * allowance
    allowed = jnp.minimum(squared_gaps(before, before, active), least**2)
    nearest = jnp.minimum(squared_gaps(after, before, active), squared_gaps(after, after, active))
    held = (nearest - allowed).min(axis=0) < 0
    for before, after, half in zip(old.centre, new.centre, arena.half, strict=True):
        held |= jnp.abs(after) > jnp.maximum(jnp.abs(before), half - margin - allowance)
    if solids is not None:
        before, after = (distances(solids, pose.centre)[0] for pose in (old, new))
        held |= (after < jnp.minimum(before, robot.radius + margin + allowance)).any(axis=0)
    return held
