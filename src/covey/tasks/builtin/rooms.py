"""Two rooms, with a solid wall between them that has a doorway in its middle."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from covey.sim.dynamics import Poses
from covey.tasks import fields, solids, steering
from covey.tasks.builtin.floor import ARENA
from covey.tasks.steering import DOWN, LEFT, RIGHT, STAY, UP, Positions

THICKNESS = 0.2
NARROWEST, WIDEST = 0.3, 1.6  # the barrier lets no robot through a gap of 0.24 m
OWN_SHARE = 0.3

# The expert's constants, tuned by random search. The first four are distances from the doorway: within them a robot is
# inside it, still blocks it on the way out, lines up with it, and may claim the right of way.
INSIDE, CLEAR, APPROACH, CLAIM_RANGE = 0.15, 0.3, 0.85, 1.05
HEADWAY = 0.22
LOOK_AHEAD, MARGIN, MOUTH, FUNNEL = 0.05, 0.055, 0.27, 0.7  # `FUNNEL` is the slope at which the approach widens


def wall(width: float) -> list[solids.Solid]:
    length = ARENA[1] - width / 2
    return [solids.boxes(np.outer((1, -1), (0, ARENA[1] - length / 2)), np.array([THICKNESS, length]))]


def route_lengths(positions: Positions, goals: Positions) -> Float[Array, " robots"]:
    """Each robot's distance from its goal, by way of the middle of the doorway if the goal is in the other room."""
    straight = jnp.linalg.norm(goals - positions, axis=1)
    by_door = jnp.linalg.norm(positions, axis=1) + jnp.linalg.norm(goals, axis=1)
    return jnp.where(positions[:, 0] * goals[:, 0] > 0, straight, by_door)


def view(poses: Poses, goals: Positions, order: fields.MateOrder) -> dict[str, fields.Field]:
    """A robot sees its pose, its goal and the doorway, and each team-mate's position and goal."""
    return {
        "pose": fields.own_pose(poses),
        "mates": fields.mate_spots(poses[:, :2], goals, order),
        "goal": fields.points(goals),
        "way": fields.numbers(jnp.sign(goals[:, :1]), -1, 1),
        "doorway": fields.points(jnp.zeros_like(goals)),
    }


def mix_rewards(own: Float[Array, " robots"]) -> Float[Array, " robots"]:
    """Mix each robot's own reward with the team's mean, which pays a robot for giving way."""
    return OWN_SHARE * own + (1 - OWN_SHARE) * own.mean()


def take_turns(
    poses: Poses, goals: Positions, width: float, bay: tuple[float, float], priority: Float[ArrayLike, "*robots"] = 1.0
) -> Int[Array, " robots"]:
    """The expert's moves. One robot has the right of way, and oncoming robots wait at `bay`.

    That robot is the one in the doorway, or else the one with the highest `priority` divided by its distance from it.
    """
    positions, way = poses[:, :2], jnp.sign(goals[:, 0])
    along = way * positions[:, 0]
    to_go = jnp.where(along < 0, jnp.linalg.norm(positions, axis=1), -along)
    crossing = along < CLEAR
    claim = jnp.where(to_go < INSIDE, 1e6 - 1e3 * to_go, priority / jnp.maximum(to_go, INSIDE))
    claim = jnp.where(crossing & (to_go < CLAIM_RANGE), claim, -1)
    waiting = (claim.max() >= 0) & (way != way[claim.argmax()]) & (along < 0)

    # Two robots that enter side by side jam, so each lets a nearer one go ahead.
    lead, near, in_room = to_go[:, None] - to_go, crossing & (to_go < APPROACH), along < -THICKNESS / 2
    ahead = (way[:, None] == way) & ~np.eye(len(way), dtype=bool) & crossing & (lead > 0) & (lead < HEADWAY)
    queuing = near & in_room & ahead.any(axis=1)

    # The barrier acts on the look-ahead point, which catches on the wall's end unless it is lined up.
    offset = positions[:, 1] + LOOK_AHEAD * jnp.sin(poses[:, 2])
    lined_up = jnp.abs(offset) < width / 2 - MARGIN + FUNNEL * jnp.maximum(-along - MOUTH, 0)
    enter = jnp.where(in_room & ~lined_up, jnp.where(offset > 0, DOWN, UP), jnp.where(way > 0, RIGHT, LEFT))

    bays = jnp.column_stack([-way, jnp.where(positions[:, 1] > 0, 1, -1)]) * np.array(bay)
    wait = steering.towards(positions, bays, within=0.1, swerve=0.0)
    travel = steering.towards(positions, jnp.where(crossing[:, None], 0, goals), within=0.1, swerve=1.0)
    return jnp.where(waiting, wait, jnp.where(queuing, STAY, jnp.where(near, enter, travel)))
