"""A task's scripted expert, in the place of a policy."""

from dataclasses import dataclass

import jax
from jaxtyping import Array, Float

from covey.env import Env
from covey.nets.policy import Memory, Policy
from covey.tasks.task import Actions, Moment


@jax.tree_util.register_static
@dataclass(frozen=True)
class Expert:
    env: Env
    parameters = 0

    def start(self) -> None:
        """It remembers nothing."""


Actor = Policy | Expert


def choose(
    actor: Actor, memory: Memory | None, now: Moment, observation: Float[Array, "robots size"]
) -> tuple[Memory | None, Actions]:
    """An expert sees the state, and a policy only the observation."""
    return (None, actor.env.expert_actions(now)) if isinstance(actor, Expert) else actor.act(memory, observation)
