"""Continuous actions on any task: two numbers from -1 to 1 for each robot, in the place of one of five moves."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from covey.errors import CoveyError
from covey.sim.robotarium.robot import TICK, TOP_SPEED, Pose, Vector, direction, wrap
from covey.sim.world import World
from covey.tasks.task import Actions, Moment, Task

MOST_TURN = jnp.pi / 2  # in a decision
MOVE_COVERS = 0.55  # of a stride, under the approach controller


def valid(task: Task, world: World, actions: Actions) -> Bool[Array, "*batch robots"]:
    """Whether each action is finite or, if actions are discrete, one of the task's moves."""
    return jnp.isfinite(actions).all(axis=-1) if world.continuous else (actions >= 0) & (actions < task.actions)


def bounded(task: Task, world: World, actions: Actions) -> Actions:
    """The actions that a task's rules get. An invalid one becomes staying, and an offset is no longer than a move."""
    if not world.continuous:
        stay = int(np.abs(task.move_of).sum(axis=1).argmin())
        return jnp.where(valid(task, world, actions), actions, stay)
    actions = jnp.where(valid(task, world, actions)[:, None], actions, 0.0)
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


def expert_actions(task: Task, world: World, now: Moment) -> Actions:
    """The expert's actions in this world. Moves are converted, and continuous actions are already in its units."""
    actions = jnp.asarray(task.expert(now))
    if actions.shape == (task.robots, 2) and world.continuous:
        return actions.astype(float)
    if actions.shape != (task.robots,) or not jnp.isdtype(actions.dtype, "integral"):
        raise CoveyError(
            f"expert must return one whole number for each of the {task.robots} robots, not {actions.dtype.name}"
            f"{list(actions.shape)}. It may return two numbers for each if world.actions is offset or velocity."
        )
    if not world.continuous:
        return actions
    # A move that does not exist stays invalid, so that it is counted.
    moves = jnp.where(valid(task, World(), actions)[:, None], task.moves(actions), jnp.nan)
    if world.actions == "offset":
        return moves
    forward, move = Pose.unpack(now.poses).forward, Vector(*moves.T)
    ahead, left = move.dot(forward), move.dot(forward.left())
    turn = jnp.where(ahead < 0, -left, left)  # it reverses to what is behind it
    return jnp.column_stack([MOVE_COVERS * ahead, turn])
