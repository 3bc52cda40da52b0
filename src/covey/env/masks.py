"""Action masks, which a task gives as a field of its observation."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from covey.env.state import Step
from covey.errors import CoveyError, place_of
from covey.tasks.task import Actions

if TYPE_CHECKING:
    from covey.env.stepping import Env


def allowed(env: "Env", observation: Float[Array, "*batch size"]) -> Bool[Array, "*batch moves"] | None:
    """The moves that each robot may choose, or None if the task has no mask."""
    slot = env.layout.action_mask
    return env.layout.split(observation)[slot.name] > 0 if slot else None


def invalidated(env: "Env", observation: Float[Array, "*batch size"], actions: Actions) -> Actions:
    return restricted(actions, allowed(env, observation))


def restricted(actions: Actions, mask: Bool[Array, "*batch moves"] | None) -> Actions:
    """Each masked action becomes an invalid one, so that its robot stands still and is counted."""
    if mask is None:
        return actions
    unmasked = (mask & jax.nn.one_hot(actions, mask.shape[-1], dtype=bool)).any(axis=-1)
    return jnp.where(unmasked, actions, jnp.int32(-1))


def none_left(env: "Env", observation: Float[Array, "*batch robots size"]) -> Bool[Array, "*batch"]:
    """Whether some robot has no move to choose."""
    mask = allowed(env, observation)
    return jnp.zeros(observation.shape[:-2], bool) if mask is None else ~mask.any(axis=-1).all(axis=-1)


def none_left_message(env: "Env") -> str:
    return (
        f"{place_of(type(env.task).observe, 'action_mask')}: the action mask leaves a robot with no action. "
        "Always allow at least one, such as staying."
    )


def require_some_left(env: "Env", steps: Step) -> None:
    """An empty mask is no fault once an episode has terminated, because nothing is chosen or bootstrapped there."""
    if env.layout.action_mask and (none_left(env, steps.observation) & ~steps.terminated).any():
        raise CoveyError(none_left_message(env))
