"""What CASH's two Robotarium tasks share: their world, moves and starts, and a team of two kinds."""

from dataclasses import dataclass
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Float, Int, PRNGKeyArray

from covey.sim.arena import Arena
from covey.sim.wheeled import Wheeled
from covey.sim.world import World
from covey.tasks import fields, lattices, steering, teams
from covey.tasks.declarations import Physics
from covey.tasks.task import State, Task

PUBLISHED_TEAM = 4
STARTS = np.vstack([lattices.lattice((-1.4, -0.9), 0.3, columns=3, rows=6)[1:], (-0.5, -0.9)])


def renumbered(actions: Int[Array, " robots"]) -> Int[Array, " robots"]:
    """Convert `steering`'s moves to these tasks' order, which is the reverse: left, right, down, up, stay."""
    return steering.LEFT - actions


@dataclass(frozen=True, kw_only=True)
class FleetTask(Task[State]):
    headline = "completion"
    arenas = "robotarium"
    physics = Physics(
        Wheeled(waypoints_within=Arena(2.8, 1.8)),
        World(controller="projected", barrier="standard"),
        steering.MOVES[::-1],
    )

    robots: Annotated[int, Interval(ge=2, le=len(STARTS))] = PUBLISHED_TEAM
    visibility: teams.Visibility = "full"

    @property
    def workload(self) -> int:
        """The factor on the amount of work, which is 2 for a team larger than the published one."""
        return 2 if self.robots > PUBLISHED_TEAM else 1

    @property
    def order(self) -> fields.MateOrder:
        return fields.index_order(self.robots)

    def lined_up(self, key: PRNGKeyArray, sites: lattices.Lattice = STARTS) -> Float[Array, "robots 3"]:
        return lattices.scatter(key, sites, self.robots) * jnp.array([1, 1, 0])
