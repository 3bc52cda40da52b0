"""Actors that are written by hand and have no weights: a task's expert, two trivial ones, and a user's function."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.actors.actor import View
from covey.env.side import Side
from covey.env.stepping import Env
from covey.errors import CoveyError, place_of, require_known, require_whole
from covey.tasks.task import Actions

SI_ACTIONS = {"waypoints": "offset", "commands": "velocity"}  # the `world.actions` that carries each
MAX_PERIOD = 1000
TRAINED = "trained"  # the name of every trained policy


@dataclass(frozen=True)
class Scripted(ABC):
    name: ClassVar[str]
    privileged = False
    actions: ClassVar[str | None] = None  # one of `SI_ACTIONS`, or None for the world's own
    period: ClassVar[int | None] = None  # the ticks between its actions, or None for the task's

    bound: Env | None = None  # as it was given to `on`

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    @property
    def side(self) -> Side:
        if self.bound is None:
            raise CoveyError(f'The actor {self.name} has no task yet. Give it one, as in .on(covey.make("foraging")).')
        return Side.of(self.bound)

    @property
    def env(self) -> Env:
        return self._acting.view

    @cached_property
    def _acting(self) -> Side:
        period = None if self.period == self.side.task.ticks else self.period
        return self.side.with_actions(self.actions and SI_ACTIONS[self.actions], period)

    def on(self, env: Env) -> Self:
        if not isinstance(env, Env | Side):
            raise CoveyError(f'The method on takes an environment, such as covey.make("foraging"), not {env!r}.')
        if self.actions and env.layout.action_mask:
            raise CoveyError(f"{env.task.name} masks some moves, so its actor must give moves, not {self.actions}.")
        if self.period and env.task.ticks % self.period:
            raise CoveyError(
                f"A time step of {env.task.name} has {env.task.ticks} ticks, which the period {self.period} does not "
                "divide. Choose one that does, such as 1."
            )
        actor = type(self)(env)
        _ = actor.env  # which refuses actions that the robots cannot take
        return actor

    def start(self) -> Any:
        """It remembers nothing."""
        return None

    @abstractmethod
    def select_action(self, memory: Any, view: View, key: PRNGKeyArray) -> tuple[Any, Actions]: ...

    def _best_allowed(self, view: View, scores: Float[Array, "*robots moves"]) -> Actions:
        mask = self.env.layout.action_mask
        scores = jnp.broadcast_to(scores, (self.env.robots, scores.shape[-1]))
        return (jnp.where(view.observation[mask.name] > 0, scores, -jnp.inf) if mask else scores).argmax(axis=1)


class Expert(Scripted):
    """The task's scripted expert."""

    name = "expert"
    privileged = True

    def select_action(self, memory: None, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        assert view.state is not None
        return None, self.env.expert_actions(view.state)


class Idle(Scripted):
    """Every robot stays where it is."""

    name = "idle"

    def select_action(self, memory: None, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        if (space := self.env.action_space).continuous:
            return None, jnp.zeros(space.spec.shape)
        return None, self._best_allowed(view, jnp.asarray(-np.abs(space.moves).sum(axis=1)))


class Random(Scripted):
    """Every robot draws its action uniformly."""

    name = "random"

    def select_action(self, memory: None, view: View, key: PRNGKeyArray) -> tuple[None, Actions]:
        if (space := self.env.action_space).continuous:
            return None, jax.random.uniform(key, space.spec.shape, minval=-1)
        return None, self._best_allowed(view, jax.random.uniform(key, (space.robots, len(space.moves))))


class FunctionActor(Scripted):
    """`actor` makes a subclass for each function."""

    function: ClassVar[Any]
    first_memory: ClassVar[Any]

    def __eq__(self, other: object) -> bool:
        """A function may read gains that change between calls, so two bindings never share a compiled program."""
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def start(self) -> Any:
        memory = type(self).first_memory
        return jax.tree.map(jnp.asarray, memory(self.env) if callable(memory) else memory)

    def select_action(self, memory: Any, view: View, key: PRNGKeyArray) -> tuple[Any, Actions]:
        function = type(self).function
        keywords = {"key": key} if "key" in inspect.signature(function).parameters else {}
        view = view._replace(observation=Fields(view.observation))
        with jax.default_matmul_precision("highest"):
            if memory is None:
                return None, self._checked(function(view, **keywords))
            result = function(memory, view, **keywords)
        if type(result) is not tuple or len(result) != 2:
            raise self._mistake("an actor with memory must end with `return memory, actions`.")
        if (new := _shapes(after := jax.tree.map(jnp.asarray, result[0]))) != (old := _shapes(memory)):
            raise self._mistake(f"its memory starts as {old}, and becomes {new}. Shapes and types must not change.")
        return after, self._checked(result[1])

    def _checked(self, result: Any) -> Actions:
        space, actions = self.env.action_space, jnp.asarray(()) if result is None else jnp.asarray(result)
        if actions.shape == space.spec.shape and (space.continuous or jnp.isdtype(actions.dtype, "integral")):
            return actions.astype(space.spec.dtype)
        wanted = {"waypoints": "a waypoint (x, y)", "commands": "a command (v, w)"}.get(self.actions or "")
        wanted = wanted or ("two numbers from -1 to 1" if space.continuous else "one move, a whole number,")
        hint = "" if self.actions else ' To give metres or m/s, pass actions="waypoints" or "commands" to covey.actor.'
        if actions.ndim == 2 and actions.shape == space.spec.shape[::-1]:
            hint += " Join the two with jnp.column_stack."
        raise self._mistake(
            f"it must return {wanted} for each of the {space.robots} robots, in the shape {list(space.spec.shape)}, "
            f"and it returns {'nothing' if result is None else _shapes(actions)}.{hint}"
        )

    def _mistake(self, text: str) -> CoveyError:
        function = type(self).function
        return CoveyError(f"{place_of(function) if inspect.isfunction(function) else f'In {self.name}'}: {text}")


@jax.tree_util.register_pytree_node_class
class Fields(dict[str, Array]):
    """An observation that lists its fields when it is asked for one that it lacks."""

    def __missing__(self, name: str) -> Array:
        fields = ", ".join(f"{key} {list(values.shape)}" for key, values in self.items())
        raise LookupError(f"this task's observation has no field {name!r}. It has {fields}.")

    def tree_flatten(self) -> tuple[list[Array], tuple[str, ...]]:
        return list(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: list[Array]) -> "Fields":
        return cls(zip(names, values, strict=True))


ACTORS: dict[str, type[Scripted]] = {cls.name: cls for cls in (Expert, Idle, Random)}


def actor(
    function: Callable[..., Any],
    *,
    actions: Literal["waypoints", "commands"] | None = None,
    period: int | None = None,
    memory: Any = None,
    privileged: bool = False,
) -> FunctionActor:
    """Turn your own controller, written in JAX, into an actor that Covey can evaluate, draw and export.

    ```python
    def head_for_goal(view):
        position = view.observation["pose"][:, :2]
        return steering.towards(position, position + view.observation["goal"])

    actor = covey.actor(head_for_goal).on(covey.make("navigation"))
    covey.evaluate(actor)
    ```

    The actions pass through the same controller and safety filter as a policy's, and the task's limits still hold. A
    waypoint is cut to one step length from the robot, and v is cut to one step length in a time step. Neither takes a
    robot where the task would not let a waypoint lie. Only the wheels limit w. The particle tasks, and tasks that mask
    actions, take only the world's own actions.

    A robot that gives commands, or acts more often than once in a time step, can cover up to twice the ground of one
    that makes the five moves. Such a score is therefore not shown beside the published ones.

    Args:
        function: Takes a view and returns the whole team's actions. `view.observation` holds the task's fields by name,
            each with a row for each robot. The function is traced, so write it with `jax.numpy`, and with `jnp.where`
            in place of `if`. If it has a parameter named `key`, that gets a fresh random key at each call.
        actions: What the function returns. `None` means the world's own actions: a move for each robot, or two numbers
            from -1 to 1. `"waypoints"` means positions `[robots, 2]` in metres, to which `world.controller` drives.
            `"commands"` means `[robots, 2]` of linear and angular velocity (v, w), in m/s and rad/s.
        period: The number of ticks (0.033 s each) between actions, each on a fresh observation. It must divide the
            number of ticks in a time step, which is usually 30. The default is one action in each time step. The task's
            rules, its rewards and the radio still advance once in a time step, and the rules see the latest action. The
            barrier's solver starts afresh at each action, so raise `world.sweeps` in a dense crowd.
        memory: The first memory, as a tree of arrays or as a function of the environment. The function is then called
            as `function(memory, view)`, and returns `memory, actions`. The memory's shapes and types must not change.
        privileged: Whether `view.state` holds the episode's true `Moment`, as an expert sees it.

    Returns:
        An actor. Pass it as the keyword `actor` of another function, or give it an environment with `.on(env)` and pass
        it as the policy.
    """
    if not callable(function):
        raise CoveyError(f"covey.actor takes a function of a view, not {function!r}.")
    if actions is not None:
        require_known("kind of actions", actions, SI_ACTIONS)
    if period is not None:
        require_whole("period", period, 1, MAX_PERIOD)
    _check_parameters(function, ["view"] if memory is None else ["memory", "view"])
    name = getattr(function, "__name__", "actor").strip("<>")
    members = {"function": function, "first_memory": memory, "actions": actions, "period": period and int(period)}
    members |= {"name": own_name(name), "privileged": privileged, "__module__": "__main__"}
    return type("FunctionActor", (FunctionActor,), members)()


def _check_parameters(function: Callable[..., Any], given: list[str]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*given, **{"key": None} if "key" in signature.parameters else {})
    except TypeError:
        raise CoveyError(
            f"An actor's function is called with ({', '.join(given)}), and this one takes {signature}. "
            "It takes (memory, view) if covey.actor is given a first memory=..., and otherwise (view)."
        ) from None


def name_of(actor: object) -> str:
    return getattr(actor, "name", TRAINED)


def own_name(name: str) -> str:
    """The name of a user's actor, changed if a built-in actor has it."""
    return f"own-{name}" if name in (*ACTORS, "constant", TRAINED) else name


def _shapes(tree: Any) -> str:
    return str(jax.tree.map(lambda x: f"{x.dtype.name}{list(x.shape)}", tree)).replace("'", "")
