"""Action masks, which a task gives as a field of its observation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from covey.tasks.fields import Layout
from covey.tasks.task import Actions


def allowed(layout: Layout, observation: Float[Array, "*batch size"]) -> Bool[Array, "*batch moves"] | None:
    """The moves that each robot may choose, or None if the task has no mask."""
    slot = layout.action_mask
    return layout.split(observation)[slot.name] > 0 if slot else None


def invalidated(layout: Layout, observation: Float[Array, "*batch size"], actions: Actions) -> Actions:
    return restricted(actions, allowed(layout, observation))


def restricted(actions: Actions, mask: Bool[Array, "*batch moves"] | None) -> Actions:
    """Each masked action becomes an invalid one, so that its robot stands still and is counted."""
    if mask is None:
        return actions
    unmasked = (mask & jax.nn.one_hot(actions, mask.shape[-1], dtype=bool)).any(axis=-1)
    return jnp.where(unmasked, actions, jnp.int32(-1))


def none_left(layout: Layout, observation: Float[Array, "*batch robots size"]) -> Bool[Array, "*batch"]:
    """Whether some robot has no move to choose."""
    mask = allowed(layout, observation)
    return jnp.zeros(observation.shape[:-2], bool) if mask is None else ~mask.any(axis=-1).all(axis=-1)
