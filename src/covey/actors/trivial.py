"""Actors that ignore the task: standing still, acting at random, and repeating one action."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from covey.actors.actor import View
from covey.actors.scripted import Idle, Random
from covey.env import Env
from covey.env.side import Side
from covey.tasks.steering import MOVES
from covey.tasks.task import Actions

MOVE_NAMES = ("stay", "up", "down", "right", "left")
CONTINUOUS_ACTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trivial:
    """Repeats `action`, or acts at random. Both fields are leaves, so all such actors share one compiled program."""

    env: Env
    action: np.ndarray
    at_random: np.bool_
    privileged = False

    @property
    def side(self) -> Side:
        return Side.of(self.env)

    def on(self, env: Env) -> Self:
        return replace(self, env=env)

    def start(self) -> None:
        return None

    def select_action(self, memory: None, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        drawn = Random(self.env).select_action(None, view, key)[1]
        return None, jnp.where(self.at_random, drawn, repeated(self.env, self.action, view, key))


def constant_actions(env: Env) -> dict[str, np.ndarray]:
    """Standing still and every other move, or a few continuous actions, by name."""
    space = env.action_space
    if space.continuous:
        actions = {Idle.name: (0, 0)} | {f"always {action}": action for action in CONTINUOUS_ACTIONS}
    else:
        names = MOVE_NAMES if np.array_equal(space.moves, MOVES) else [f"move {x}" for x in range(len(space.moves))]
        others = {f"always {name}": move for move, name in enumerate(names) if move != space.staying}
        actions = {Idle.name: space.staying} | others
    return {name: np.asarray(action, space.spec.dtype) for name, action in actions.items()}


def trivial_actors(env: Env) -> dict[str, Trivial]:
    constants = {name: Trivial(env, action, np.False_) for name, action in constant_actions(env).items()}
    idle = constants[Idle.name]
    return {Idle.name: idle, Random.name: replace(idle, at_random=np.True_)} | constants


def repeated(env: Env, action: ArrayLike, view: View, key: PRNGKeyArray) -> Actions:
    """The same action for every robot. A robot for which it is masked does what `idle` would."""
    actions = jnp.broadcast_to(action, env.action_space.spec.shape)
    if not (mask := env.layout.action_mask):
        return actions
    return jnp.where(view.observation[mask.name][:, action] > 0, actions, Idle(env).select_action(None, view, key)[1])
