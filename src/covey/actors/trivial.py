"""Actors that ignore the task: standing still, acting at random, and repeating one action."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from covey.actors.actor import Actor, View
from covey.actors.match import SideEnv, Sides
from covey.actors.scripted import Expert, Idle, Random, Scripted
from covey.env import Env
from covey.evaluation.episodes import episode_keys, play
from covey.tasks.declarations import Benchmark
from covey.tasks.steering import MOVES
from covey.tasks.task import Actions, has_expert

MOVE_NAMES = ("stay", "up", "down", "right", "left")
CONTINUOUS_ACTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1))
CHOOSING_EPISODES, CHOOSING_SEED = 128, 1000  # not the episodes that a run is scored on


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trivial:
    """Repeats `action`, or acts at random. Both fields are leaves, so all such actors share one compiled program."""

    env: Env
    action: np.ndarray
    at_random: np.bool_

    @property
    def privileged(self) -> bool:
        return False

    def on(self, env: Env) -> Self:
        return replace(self, env=env)

    def start(self) -> None:
        return None

    def select_action(self, memory: None, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        drawn = Random(self.env).select_action(None, view, key)[1]
        return None, jnp.where(self.at_random, drawn, _repeated(self.env, self.action, view, key))


@dataclass(frozen=True)
class Constant(Scripted):
    """Every robot always takes the same action: the one that scores best on the task."""

    name = "constant"

    choice: str = Idle.name  # among `constant_actions`

    def on(self, env: Env) -> Self:
        bound = super().on(env)
        return replace(bound, choice=_best_constant(bound.env))

    def select_action(self, memory: Any, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        return None, _repeated(self.env, constant_actions(self.env)[self.choice], view, key)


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


def criterion(env: Env) -> tuple[str, int]:
    """The metric that an actor is judged by, and its sign: the task's headline, or a side's own return."""
    if isinstance(env, SideEnv):
        return f"{env.side}_return", 1
    return env.task.headline, Benchmark.of(env.task).sign(env.task.headline)


def mean_scores(actors: Mapping[str, Actor], episodes: int, seed: int) -> dict[str, float]:
    """Each actor's mean `criterion`. Unlike `score`, it plays no more episodes than it is asked for."""
    keys = episode_keys(seed, episodes)
    ends = {name: play(_opposed(x), keys).step.metrics[criterion(x.env)[0]] for name, x in actors.items()}
    return {name: float(np.asarray(scores, float).mean()) for name, scores in ends.items()}


def _opposed(actor: Actor) -> Actor:
    """One side meets the task's expert or, if it has none, random play."""
    if not isinstance(env := actor.env, SideEnv):
        return actor
    opponents: dict[str, Actor] = dict.fromkeys(env.sides, Expert() if has_expert(env.task) else Random())
    return Sides(**opponents | {env.side: actor}).on(env.whole)


@cache
def _best_constant(env: Env) -> str:
    actors = {name: actor for name, actor in trivial_actors(env).items() if not actor.at_random}
    scores, (_, sign) = mean_scores(actors, CHOOSING_EPISODES, CHOOSING_SEED), criterion(env)
    return max(scores, key=lambda name: sign * scores[name])


def _repeated(env: Env, action: ArrayLike, view: View, key: PRNGKeyArray) -> Actions:
    """A robot for which the action is masked does what `idle` would."""
    actions = jnp.broadcast_to(action, env.action_space.spec.shape)
    if not (mask := env.layout.action_mask):
        return actions
    return jnp.where(view.observation[mask.name][:, action] > 0, actions, Idle(env).select_action(None, view, key)[1])
