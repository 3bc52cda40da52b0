"""An environment as one side's actor or algorithm sees it."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from covey.env.actions import ActionSpace
from covey.env.stepping import Env
from covey.errors import CoveyError, require_known
from covey.tasks.task import Actions, Moment


@jax.tree_util.register_static
@dataclass(frozen=True)
class Side:
    """The robots that one actor moves. The side with no name has them all, and is a cooperative task's only side."""

    env: Env
    name: str = ""

    task = property(attrgetter("env.task"))
    world = property(attrgetter("env.world"))
    dynamics = property(attrgetter("env.dynamics"))
    layout = property(attrgetter("env.layout"))
    sides = property(attrgetter("env.sides"))
    horizon = property(attrgetter("env.horizon"))
    ticks = property(attrgetter("env.ticks"))

    @classmethod
    def of(cls, view: "Env | Side") -> "Side":
        return view if isinstance(view, Side) else cls(view)

    @classmethod
    def all(cls, env: Env) -> dict[str, "Side"]:
        return {name: cls(env, name) for name in env.sides or [""]}

    @classmethod
    def named(cls, env: Env, name: str) -> "Side":
        """The side that a user has named."""
        if not env.sides:
            raise CoveyError(f"The robots of {env.task.name} all cooperate, so it has no side {name!r}.")
        require_known("side", name, env.sides)
        return cls(env, name)

    @property
    def view(self) -> Env:
        """What its actor has as `env`. Only an actor of all the robots gets one that can be reset and stepped."""
        return cast(Env, self) if self.name else self.env

    @property
    def robots(self) -> int:
        return len(self.env.sides[self.name]) if self.name else self.env.robots

    @property
    def action_space(self) -> ActionSpace:
        return replace(self.env.action_space, robots=self.robots)

    def own(self, values: Array, axis: int = 0) -> Array:
        """Its rows of an array that has a row for every robot."""
        return jnp.take(values, np.array(self.env.sides[self.name]), axis, mode="clip") if self.name else values

    def expert_actions(self, now: Moment) -> Actions:
        return self.own(self.env.expert_actions(now))

    def with_actions(self, si_actions: str | None = None, period: int | None = None) -> "Side":
        """The side for an actor that gives this `world.actions` in SI units, every `period` ticks."""
        world = replace(self.world, actions=si_actions or self.world.actions)
        env = replace(self.env, world=world, si_units=bool(si_actions), period=period)
        return self if env == self.env else replace(self, env=env)  # the old one has its layout cached


def prefixed(side: str, separator: str, name: str = "") -> str:
    """A name among one side's logs or weights."""
    return f"{side}{separator}{name}" if side else name
