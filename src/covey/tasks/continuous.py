"""Continuous actions on any task: two numbers from -1 to 1 for each robot, in the place of one of five moves."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from covey.sim.robot import TICK, TOP_SPEED, Pose, Vector, direction, wrap
from covey.sim.world import World
from covey.tasks.task import Actions, Moment, Task

MOST_TURN = jnp.pi / 2  # in a decision
MOVE_COVERS = 0.55  # of a stride, under the approach controller


def bounded(world: World, actions: Actions) -> Actions:
    """An offset is no longer than a move."""
    if not world.continuous:
        return actions
    actions = jnp.clip(actions, -1, 1)
    if world.actions == "velocity":
        return actions
    return actions / jnp.sqrt(jnp.maximum((actions**2).sum(axis=1, keepdims=True), 1))


def targets(task: Task, world: World, now: Moment, actions: Actions) -> Float[Array, "robots 2"]:
    """What the controller is given: waypoints, or (v, w)."""
    if world.actions != "velocity":
        return task.waypoints(now, actions)
    # A robot covers no more than the way to a waypoint along its arc's chord, so strides and blocked cells still bind.
    (ahead, turn), seconds = actions.T, task.ticks * TICK
    chord = jnp.column_stack(direction(wrap(now.poses[:, 2] + turn * MOST_TURN / 2)))
    allowed = ((task.waypoints(now, ahead[:, None] * chord) - now.positions) * chord).sum(axis=1)
    return jnp.column_stack([jnp.clip(allowed / seconds, -TOP_SPEED, TOP_SPEED), turn * MOST_TURN / seconds])


def advice(task: Task, world: World, now: Moment) -> Actions:
    """The expert's move, as an action of this world."""
    actions = task.expert(now)
    if world.actions != "velocity":
        return task.moves(actions) if world.continuous else actions
    forward, move = Pose.unpack(now.poses).forward, Vector(*task.moves(actions).T)
    ahead, left = move.dot(forward), move.dot(forward.left())
    turn = jnp.where(ahead < 0, -left, left)  # it reverses to what is behind it
    return jnp.column_stack([MOVE_COVERS * ahead, turn])
