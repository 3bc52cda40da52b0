from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, Task, TeamReward

RESOURCES = 2
REACH = 0.3
COLLECTED = -1.0


class State(NamedTuple):
    places: Float[Array, "resources 2"]
    levels: Float[Array, " resources"]


@dataclass(frozen=True, kw_only=True)
class Foraging(Task[State]):
    """Robots gather round a resource until their levels add up to its own."""

    name = "foraging"
    headline = "foraged"
    arenas = "robotarium"
    benchmark = Benchmark({"foraged": 1.3, "return": 7.1})

    robots: Annotated[int, Interval(ge=2, le=4)] = 3  # the whole team has to fit within reach of one resource
    horizon: Horizon = 101
    visibility: teams.Visibility = "full"

    @property
    def team_level(self) -> int:
        return sum(range(1, self.robots + 1))

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet([[level] for level in range(1, self.robots + 1)])

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        place_key, order_key = jax.random.split(key)
        places = lattices.scatter(place_key, lattices.FINE, self.robots + RESOURCES)
        # One resource needs the whole team, and the other all but its weakest robot.
        levels = self.team_level - (jnp.arange(RESOURCES) == jax.random.randint(order_key, (), 0, RESOURCES))
        return places[: self.robots], State(places[self.robots :, :2], levels.astype(float))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], TeamReward]:
        places, levels = now.state
        gathered = ((steering.gaps(now.positions, places) < REACH) * now.capabilities).sum(axis=0)
        taken = (levels != COLLECTED) & (gathered >= levels)
        return now._replace(state=State(places, jnp.where(taken, COLLECTED, levels))), (taken * levels).sum()

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        resources = fields.sightings(self.to_all(jnp.column_stack(now.state)), self.team_level - 1, self.team_level)
        return fields.team_poses(now.poses) | {"resources": resources}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (now.state.levels == COLLECTED).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"foraged": (now.state.levels == COLLECTED).sum()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        target = steering.nearest(now.positions.mean(axis=0)[None], now.state.places, now.state.levels != COLLECTED)
        return steering.towards(now.positions, jnp.broadcast_to(target, now.positions.shape), within=0.2, swerve=0)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        places, there = now.state.places, now.state.levels != COLLECTED
        return [
            shapes.discs(places, REACH, shapes.ORANGE, opacity=0.15 * there),
            shapes.discs(places, 0.07, shapes.INK, opacity=jnp.where(there, 1, 0.1)),
            shapes.numerals(places, now.state.levels, digits=2, colour=np.ones(3), height=0.09),
            shapes.numerals(now.positions + np.array([0, 0.13]), now.capabilities[:, 0], height=0.09),
        ]
