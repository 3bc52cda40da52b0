from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, steering
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

GOAL_RADIUS = 0.1


class State(NamedTuple):
    goals: Float[Array, "robots 2"]


def distances(now: Moment) -> Float[Array, " robots"]:
    return jnp.linalg.norm(now.state.goals - now.positions, axis=1)


def goal_shapes(now: Moment, colours: Float[Array, "robots 3"]) -> list[shapes.Shapes]:
    size = now.robot.relative_size
    return [
        shapes.discs(
            now.state.goals, GOAL_RADIUS * size, colours, jnp.where(distances(now) < GOAL_RADIUS * size, 0.4, 0.12)
        ),
        shapes.rings(now.state.goals, GOAL_RADIUS * size, colours),
        shapes.discs(now.state.goals, 0.015 * size, shapes.INK),
    ]


@dataclass(frozen=True, kw_only=True)
class Navigation(Task[State]):
    """Each robot drives to its own goal, and cannot see the others."""

    name = "navigation"
    headline = "success"
    arenas = "robotarium"
    benchmark = Benchmark({"success": 0.97, "return": -12.7})

    robots: Annotated[int, Interval(ge=1, le=len(lattices.FINE) // 2)] = 3
    horizon: Horizon = 101

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        # The published lattice has room for seven robots and their goals.
        sites = lattices.COARSE if 2 * self.robots <= len(lattices.COARSE) else lattices.FINE
        places = lattices.scatter(key, sites, 2 * self.robots)
        return places[: self.robots], State(places[self.robots :, :2])

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        return now, -distances(now)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return {"pose": fields.own_pose(now.poses), "goal": fields.offsets(now.state.goals - now.positions)}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (distances(now) < GOAL_RADIUS).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": self.complete(now), "arrived": (distances(now) < GOAL_RADIUS).mean()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        return steering.towards(now.positions, now.state.goals, within=0.9 * GOAL_RADIUS)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return goal_shapes(now, self.colours(now))
