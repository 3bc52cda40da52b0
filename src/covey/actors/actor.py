"""Whatever chooses a team's actions. Evaluation, drawing and export know nothing else of it."""

from typing import Any, NamedTuple, Protocol, Self

from jaxtyping import Array, PRNGKeyArray

from covey.env import masks
from covey.env.side import Side
from covey.env.state import EnvState, Step, Stream
from covey.env.stepping import Env
from covey.tasks.task import Actions, Moment


class View(NamedTuple):
    """What an actor is shown when it acts.

    Attributes:
        observation: The task's observation fields by name, each with a row for each robot.
        state: The episode's true `Moment` if the actor is privileged, and otherwise `None`.
    """

    observation: dict[str, Array]
    state: Moment | None


class Actor(Protocol):
    """A pytree whose methods are pure JAX, so that export can trace them. Its leaves are its parameters."""

    @property
    def side(self) -> Side:
        """The robots that it moves, in the environment that it was given."""
        ...

    @property
    def env(self) -> Env:
        """The view of that side in which it acts. A scripted actor may bring its own kind of actions."""
        ...

    @property
    def privileged(self) -> bool: ...

    def on(self, env: Env) -> Self:
        """The same actor in another environment. Raises with the reason if it does not fit."""
        ...

    def start(self) -> Any:
        """Its memory at the start of an episode."""

    def select_action(self, memory: Any, view: View, key: PRNGKeyArray) -> tuple[Any, Actions]: ...


def choose(actor: Actor, memory: Any, state: EnvState, step: Step) -> tuple[Any, Actions]:
    """Show an actor what it may see of an episode, and return its memory and its actions."""
    view = View(actor.env.layout.split(step.observation), state.now if actor.privileged else None)
    memory, actions = actor.select_action(memory, view, state.draw(Stream.ACTOR))
    return memory, masks.invalidated(actor.env.layout, step.observation, actions)
