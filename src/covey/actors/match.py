"""Competing teams: each side has an actor of its own, which sees and moves only that side's robots."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from covey.actors.actor import Actor, View
from covey.actors.scripted import ACTORS, TRAINED, name_of
from covey.env.stepping import Env, arguments_of
from covey.errors import CoveyError, require_known
from covey.tasks.fields import Layout
from covey.tasks.task import Actions, Moment


@jax.tree_util.register_static
@dataclass(frozen=True)
class SideEnv(Env):
    """An environment as one side's actor or algorithm sees it. Its `robots` are that side's."""

    side: str = ""

    @classmethod
    def of(cls, env: Env, side: str) -> Self:
        require_side(env, side)
        return cls(**arguments_of(env), side=side)

    @property
    def whole(self) -> Env:
        return Env(**arguments_of(self))

    @property
    def robots(self) -> int:
        return len(self.sides[self.side])

    @property
    def layout(self) -> Layout:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _layout(self.whole)

    def own(self, values: Array, axis: int = 0) -> Array:
        return jnp.take(values, np.array(self.sides[self.side]), axis, mode="clip")

    def expert_actions(self, now: Moment) -> Actions:
        return self.own(self.whole.expert_actions(now))

    def reset(self, key: PRNGKeyArray) -> NoReturn:  # pyright: ignore[reportIncompatibleVariableOverride]
        raise CoveyError(f"The side {self.side} cannot play alone. Give every side an actor, with covey.Sides.")


@jax.tree_util.register_pytree_with_keys_class
class Sides:
    """A match: an actor for each side of a task with competing teams.

    ```python
    match = covey.Sides(predators=covey.load("tag"), prey="expert").on(covey.make("tag"))
    covey.evaluate(match).metrics["predators_return"]
    ```

    `covey.load` returns one for a run with sides, and `match["prey"]` is one side's actor. Every function that takes a
    policy accepts a match. All sides must give the same kind of actions, equally often.

    Args:
        **actors: For each side, an actor, a built-in actor's name (`"expert"`, `"idle"` or `"random"`), or another
            `Sides`, from which that side's actor is taken.

    Attributes:
        actors: Each side's actor, by the side's name.
    """

    def __init__(self, /, **actors: "Actor | str") -> None:
        self.actors = {side: _actor_of(side, given) for side, given in sorted(actors.items())}
        self._env: Env | None = None
        self._fixed: tuple[str, ...] = ()  # a run's opponents

    def __getitem__(self, side: str) -> Actor:
        require_known("side", side, self.actors)
        return self.actors[side]

    @property
    def name(self) -> str:
        """`"trained"` if every side has a trained policy, and otherwise each side with the name of its actor."""
        names = {side: name_of(actor) for side, actor in self.actors.items()}
        return TRAINED if set(names.values()) == {TRAINED} else ", ".join(f"{x}={y}" for x, y in names.items())

    @property
    def env(self) -> Env:
        """The environment that `on` gave the match."""
        if self._env is None:
            raise CoveyError(
                f"These actors, for {' and '.join(self.actors)}, are not yet a whole match. Give every side an "
                'actor, and give the match a task, as in .on(covey.make("tag")).'
            )
        return self._env

    @property
    def privileged(self) -> bool:
        """Whether any side's actor sees the true state."""
        return any(actor.privileged for actor in self.actors.values())

    @property
    def parameters(self) -> int:
        """The number of weights of all the sides together. In a run's match, its fixed sides do not count."""
        return sum(x.size for x in jax.tree.leaves([y for side, y in self.actors.items() if side not in self._fixed]))

    def against(self, fixed: Mapping[str, Actor]) -> "Sides":
        """With the sides that a run did not train."""
        match = Sides(**{**self.actors, **fixed})
        match._fixed = tuple(sorted(fixed))
        return match

    def on(self, env: Env) -> Self:
        """Return the same match in this environment. Every side of its task needs an actor."""
        actors = {side: actor.on(SideEnv.of(env, side)) for side, actor in self.actors.items()}
        if missing := [side for side in env.sides if side not in actors]:
            raise CoveyError(f"The side {missing[0]} has no actor. Give it one, as in --side {missing[0]}=expert.")
        if len(envs := {actor.env.whole for actor in actors.values()}) > 1:
            raise CoveyError(
                "The sides of a match must give the same kind of actions, equally often. Leave `actions` and `period` "
                "out of covey.actor, or give every side an actor with the same ones."
            )
        return self.tree_unflatten((tuple(actors), envs.pop(), self._fixed), list(actors.values()))

    def start(self) -> dict[str, Any]:
        """Return each side's memory at the start of an episode."""
        return {side: actor.start() for side, actor in self.actors.items()}

    def act(
        self, memory: dict[str, Any], observation: Float[ArrayLike, "robots size"]
    ) -> tuple[dict[str, Any], Actions]:
        """Return the next memory and every robot's action, as a policy's `act` does. Every side must be trained."""
        if self.name != TRAINED:
            raise CoveyError(f"Only trained policies have `act`, and this match is {self.name}. Use covey.evaluate.")
        view = View(self.env.layout.split(jnp.asarray(observation, float)), None)
        return self.select_action(memory, view, jax.random.key(0))  # a policy draws nothing

    def select_action(self, memory: dict[str, Any], view: View, key: PRNGKeyArray) -> tuple[dict[str, Any], Actions]:
        memory, actions = select_by_side(self.actors, memory, view, key)
        return memory, joined(self.env, actions)

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        static = tuple(self.actors), self._env, self._fixed
        return [(jax.tree_util.DictKey(x), y) for x, y in self.actors.items()], static

    @classmethod
    def tree_unflatten(cls, static: tuple, actors: list) -> Self:
        sides = cls()
        sides.actors, sides._env, sides._fixed = dict(zip(static[0], actors, strict=True)), *static[1:]
        return sides


def envs_by_side(env: Env) -> dict[str, Env]:
    """A cooperative task counts as one side, whose name is empty."""
    return {side: SideEnv.of(env, side) for side in env.sides} or {"": env}


def actors_by_side(actor: Actor) -> dict[str, Actor]:
    """Under the same names as in `envs_by_side`."""
    return actor.actors if isinstance(actor, Sides) else {"": actor}


def select_by_side(
    actors: Mapping[str, Actor], memory: Mapping[str, Any], view: View, key: PRNGKeyArray
) -> tuple[dict[str, Any], dict[str, Actions]]:
    """Each actor sees its own rows of the observation, and the true state only if it is privileged itself."""
    after, actions = {}, {}
    for side, actor in actors.items():
        seen = {name: actor.env.own(values) for name, values in view.observation.items()}
        own_view = View(seen, view.state if actor.privileged else None)
        own_key = jax.random.fold_in(key, list(actor.env.sides).index(side))
        after[side], actions[side] = actor.select_action(memory[side], own_view, own_key)
    return after, actions


def joined(env: Env, actions: Mapping[str, Array], axis: int = 0) -> Array:
    """Every side's actions, in the order of the robots."""
    order = np.argsort(np.concatenate([env.sides[side] for side in actions]))
    return jnp.take(jnp.concatenate(list(actions.values()), axis), order, axis, mode="clip")


def require_side(env: Env, side: str) -> None:
    if not env.sides:
        raise CoveyError(f"The robots of {env.task.name} all cooperate, so it has no side {side!r}.")
    require_known("side", side, env.sides)


def _actor_of(side: str, given: Actor | str) -> Actor:
    if isinstance(given, str):
        require_known("built-in actor", given, ACTORS)
        return ACTORS[given]()
    if not hasattr(given, "select_action"):
        raise CoveyError(f"The side {side} needs an actor, from covey.load or covey.actor, not {given!r}.")
    return given[side] if isinstance(given, Sides) else given


@cache
def _layout(env: Env) -> Layout:
    return env.layout
