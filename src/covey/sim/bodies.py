"""The figures of a team's robots in one episode."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from covey.sim.figures import Figures, lesser
from covey.sim.fleet import Fleet
from covey.sim.robots import ROBOTARIUM_ROBOT, TICK, Robot


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Robots(Figures):
    """It has the attributes of a `Robot`. Only the figures in which robots may differ are arrays."""

    common: Robot = field(default=ROBOTARIUM_ROBOT, metadata={"static": True})  # the fleet's largest
    own: dict[str, Float[Array, "*batch robots"]] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as copying and JAX look for special methods
            raise AttributeError(name)
        return self.own[name].T if name in self.own else getattr(self.common, name)

    @classmethod
    def draw(cls, fleet: Fleet, key: PRNGKeyArray, robots: int) -> "Robots":
        """A range that starts above 0 is drawn uniformly in its logarithm, so that small robots are as common."""
        own = {}
        for index, name in enumerate(fleet.varying):
            low, high = np.array([[getattr(robot, name) for robot in model] for model in fleet.dealt(robots)]).T
            own[name] = jnp.asarray(low, float)
            if (ranged := low < high).any():
                share, positive = jax.random.uniform(jax.random.fold_in(key, index), (robots,)), ranged & (low > 0)
                ratio = np.divide(high, low, out=np.ones(robots), where=positive)
                drawn = jnp.where(positive, low * ratio**share, np.where(ranged, high, 0) * share)
                own[name] = jnp.where(ranged, jnp.round(drawn) if name == "holonomic" else drawn, low)
        team = cls(fleet.largest, own)
        if fleet.drawn and "radius" in own:  # what a robot's file is refused for, when it has no ranges
            limits = {"wheel_base": team.diameter, "max_speed": team.radius / TICK}
            return replace(team, own=own | {name: lesser(getattr(team, name), x) for name, x in limits.items()})
        return team

    def limited_to(self, speed: Float[ArrayLike, "*robots"] | None, robots: int) -> "Robots":
        """The same robots under a task's speed limits. One that is NaN stops its robot."""
        if speed is None:
            return self
        share = jnp.asarray(speed, float) / self.max_speed
        throttle = jnp.broadcast_to(jnp.where(share > 0, jnp.minimum(share, 1), 0), (robots,))
        return replace(self, own=self.own | {"throttle": throttle})
