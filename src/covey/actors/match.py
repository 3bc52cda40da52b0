"""A match gives each side an actor, which sees and moves only that side's robots. The match is an actor too."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from covey.actors.actor import Actor, View
from covey.actors.scripted import ACTORS, TRAINED, name_of
from covey.env.side import Side
from covey.env.stepping import Env
from covey.errors import CoveyError, require_known
from covey.tasks.task import Actions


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
        self.fixed: tuple[str, ...] = ()  # in a run's match, the sides that the run did not train

    def __getitem__(self, side: str) -> Actor:
        require_known("side", side, self.actors)
        return self.actors[side]

    @property
    def name(self) -> str:
        """`"trained"` if every side has a trained policy, and otherwise each side with the name of its actor."""
        names = {side: name_of(actor) for side, actor in self.actors.items()}
        return TRAINED if set(names.values()) == {TRAINED} else ", ".join(f"{x}={y}" for x, y in names.items())

    @property
    def side(self) -> Side:
        return Side(self._first.side.env)

    @property
    def env(self) -> Env:
        """The environment that `on` gave the match, and before that the one of its first trained policy."""
        return Side.of(self._first.env).env

    @property
    def _first(self) -> Actor:
        if not self.actors:
            raise CoveyError('This match has no actors. Give each side one, as in covey.Sides(prey="expert", ...).')
        return min(self.actors.values(), key=lambda actor: name_of(actor) != TRAINED)

    @property
    def privileged(self) -> bool:
        """Whether any side's actor sees the true state."""
        return any(actor.privileged for actor in self.actors.values())

    @property
    def parameters(self) -> int:
        """The number of weights of all the sides together. In a run's match, its fixed sides do not count."""
        return sum(x.size for x in jax.tree.leaves([y for side, y in self.actors.items() if side not in self.fixed]))

    def on(self, env: Env) -> Self:
        """Return the same match in this environment. Every side of its task needs an actor."""
        actors = {side: actor.on(Side.named(env, side).view) for side, actor in self.actors.items()}
        if missing := [side for side in env.sides if side not in actors]:
            raise CoveyError(f"The side {missing[0]} has no actor. Give it one, as in --side {missing[0]}=expert.")
        if len({Side.of(actor.env).env for actor in actors.values()}) > 1:
            raise CoveyError(
                "The sides of a match must give the same kind of actions, equally often. Leave `actions` and `period` "
                "out of covey.actor, or give every side an actor with the same ones."
            )
        return self.tree_unflatten((tuple(actors), self.fixed), list(actors.values()))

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
        return self.on(self.env).select_action(memory, view, jax.random.key(0))  # a policy draws nothing

    def select_action(self, memory: dict[str, Any], view: View, key: PRNGKeyArray) -> tuple[dict[str, Any], Actions]:
        memory, actions = select_by_side(self.actors, memory, view, key)
        return memory, joined(self.env, actions)

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        return [(jax.tree_util.DictKey(x), y) for x, y in self.actors.items()], (tuple(self.actors), self.fixed)

    @classmethod
    def tree_unflatten(cls, static: tuple, actors: list) -> Self:
        sides = cls()
        sides.actors, sides.fixed = dict(zip(static[0], actors, strict=True)), static[1]
        return sides


def match_of(actors: Mapping[str, Any], fixed: Mapping[str, Actor] = {}) -> Any:
    """The match of these actors and the `fixed` ones. An actor of all the robots is a match by itself."""
    if "" in actors:
        return actors[""]
    match = Sides(**actors, **fixed)
    match.fixed = tuple(sorted(fixed))
    return match


def actors_of(match: Any) -> dict[str, Any]:
    """A match's actors by side: the inverse of `match_of`."""
    return match.actors if isinstance(match, Sides) else {"": match}


def select_by_side(
    actors: Mapping[str, Actor], memory: Mapping[str, Any], view: View, key: PRNGKeyArray
) -> tuple[dict[str, Any], dict[str, Actions]]:
    """Each actor sees its own rows of the observation, and the true state only if it is privileged itself."""
    after, actions = {}, {}
    for side, actor in actors.items():
        seen = {name: actor.side.own(values) for name, values in view.observation.items()}
        own_view = View(seen, view.state if actor.privileged else None)
        own_key = jax.random.fold_in(key, list(actor.env.sides).index(side))
        after[side], actions[side] = actor.select_action(memory[side], own_view, own_key)
    return after, actions


def joined(env: Env, actions: Mapping[str, Array], axis: int = 0) -> Array:
    """Every side's actions, in the order of the robots."""
    order = np.argsort(np.concatenate([env.sides[side] for side in actions]))
    return jnp.take(jnp.concatenate(list(actions.values()), axis), order, axis, mode="clip")


def _actor_of(side: str, given: Actor | str) -> Actor:
    if isinstance(given, str):
        require_known("built-in actor", given, ACTORS)
        return ACTORS[given]()
    if not hasattr(given, "select_action"):
        raise CoveyError(f"The side {side} needs an actor, from covey.load or covey.actor, not {given!r}.")
    return given[side] if isinstance(given, Sides) else given
