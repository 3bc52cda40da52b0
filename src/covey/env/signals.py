"""A task's signals: named values for each robot, which algorithms, logs and recordings get, and no policy does."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from covey.env import absence
from covey.errors import place_of
from covey.tasks.task import Moment, Task

STATE = "state"  # the signal that a central critic reads

Signals = dict[str, Float[Array, "robots ..."]]


def of(task: Task, now: Moment) -> Signals:
    """A scalar goes to every robot, as a reward does."""
    given = {name: jnp.asarray(x, float) for name, x in task.signals(now).items()}
    return {name: absence.only(now.active, x if x.ndim else task.to_all(x)) for name, x in given.items()}


def zero_totals(signals: Signals) -> Signals:
    """Zeros for those that an episode adds up: each with one number for each robot."""
    return {name: jnp.zeros_like(x) for name, x in signals.items() if x.ndim == 1 and name != STATE}


def unjudged(signals: Signals) -> Signals | None:
    """The signals while the rules have not been applied, as at the start."""
    return signals | zero_totals(signals) or None


def privileged_state(task: Task, now: Moment) -> Float[Array, "robots state"] | None:
    state = of(task, now).get(STATE)
    return None if state is None else state.reshape(task.robots, -1)


def title(task: Task, name: object) -> str:
    """The start of a message about a signal, with the line that makes it."""
    return f"{place_of(type(task).signals, str(name))}: the signal {name!r}"
