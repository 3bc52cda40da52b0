from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.sim.robots import TICK
from covey.tasks import fields, lattices, shapes, solids, teams
from covey.tasks.builtin import rooms
from covey.tasks.builtin.floor import ARENA, ROBOT, TESTBED_ROBOTS
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

SITES = lattices.lattice((0.5, -0.8), 0.4, columns=3, rows=5)  # in the right room
ZONE_EDGE = 0.8
STRIDE = 0.3
PROGRESS_REWARD = 5.0  # for each metre
GROUP_COLOURS = np.array([shapes.BLUE, shapes.ORANGE])


class State(NamedTuple):
    distances: Float[Array, " robots"]  # from the zones, before the latest time step
    steps_arrived: Int[Array, " robots"]


def max_time_arrived(task: "Doorway") -> float:
    """The score if every robot drove at top speed to the doorway's nearest point, and straight on to its zone."""
    x, y = SITES.T
    lengths = np.hypot(x + ZONE_EDGE, np.maximum(np.abs(y) - task.width / 2, 0))
    steps = np.ceil(lengths / (ROBOT.max_speed * TICK * task.ticks))
    return float(np.maximum(task.horizon + 1 - steps, 0).mean() / task.horizon)


@dataclass(frozen=True, kw_only=True)
class Doorway(Task[State]):
    """Two groups swap rooms through a doorway that fits one robot, as soon as they can."""

    name = "doorway"
    headline = "time_arrived"
    arenas = "robotarium"
    benchmark = Benchmark(upper_bound=max_time_arrived)

    robots: Annotated[int, Interval(ge=2, le=TESTBED_ROBOTS)] = 6
    horizon: Horizon = 50
    width: Annotated[float, Interval(ge=rooms.NARROWEST, le=rooms.WIDEST)] = 0.4
    """The doorway's width, in metres."""

    @property
    def groups(self) -> Int[np.ndarray, " robots"]:
        return teams.assign_kinds(2, self.robots)

    @property
    def ways(self) -> Int[np.ndarray, " robots"]:
        """Each robot's direction along x: 1 for the first group, and -1 for the second."""
        return 1 - 2 * self.groups

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        (left_key, right_key), (left, right) = jax.random.split(key), np.bincount(self.groups).tolist()
        poses = jnp.vstack([lattices.scatter(left_key, -SITES, left), lattices.scatter(right_key, SITES, right)])
        return poses, State(jnp.zeros(self.robots), jnp.zeros(self.robots, jnp.int32))

    def obstacles(self, now: Moment[State]) -> list[solids.Solid]:
        return rooms.wall(self.width)

    def stride(self, now: Moment[State]) -> float:
        return STRIDE

    def arrived(self, now: Moment[State]) -> Bool[Array, " robots"]:
        return now.positions[:, 0] * self.ways > ZONE_EDGE

    def distances(self, now: Moment[State]) -> Float[Array, " robots"]:
        """Each robot's distance from its zone, by way of the middle of the doorway if it has yet to pass it."""
        along = self.ways * now.positions[:, 0]
        return jnp.maximum(ZONE_EDGE - jnp.where(along > 0, along, -jnp.linalg.norm(now.positions, axis=1)), 0)

    def react(self, now: Moment[State]) -> Moment[State]:
        return now._replace(state=now.state._replace(distances=self.distances(now)))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        state, arrived = now.state, self.arrived(now)
        own = PROGRESS_REWARD * (state.distances - self.distances(now)) - ~arrived
        state = state._replace(steps_arrived=state.steps_arrived + arrived)
        return now._replace(state=state), rooms.mix_rewards(own)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        goals = jnp.asarray(np.outer(self.ways, ((ZONE_EDGE + ARENA[0]) / 2, 0)))
        return rooms.view(now.poses, goals, self.order)

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return self.arrived(now).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        # The slower group counts, or a team that always drives right would score with the half that belongs there.
        by_group = jnp.stack([now.state.steps_arrived.mean(where=self.groups == group) for group in range(2)])
        return {
            "time_arrived": by_group.min() / self.horizon,
            "arrived": self.arrived(now).mean(),
            "success": self.complete(now),
        }

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        goals = jnp.column_stack([1.4 * self.ways, now.positions[:, 1]])
        return rooms.take_turns(now.poses, goals, self.width, bay=(0.42, self.width / 2 + 0.3))

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.asarray(GROUP_COLOURS[self.groups])

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        zones = np.outer((1, -1), ((ZONE_EDGE + ARENA[0]) / 2, 0))
        return [
            shapes.boxes(zones, np.array([ARENA[0] - ZONE_EDGE, 2 * ARENA[1]]), GROUP_COLOURS, opacity=0.18),
            shapes.labels(zones + np.array([0, 0.9]), ["blue's goal", "orange's goal"], GROUP_COLOURS, 0.1),
            shapes.rings(now.positions, 0.1, self.colours(now)),
        ]
