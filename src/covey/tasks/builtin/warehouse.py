from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from covey.errors import CoveyError
from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.builtin import rooms
from covey.tasks.builtin.floor import ARENA
from covey.tasks.declarations import Benchmark
from covey.tasks.solids import Obstacles
from covey.tasks.task import Actions, Horizon, Moment, Reward, Task

ZONE_EDGE = 1.1
LOAD_REWARD = 1.0
DELIVERY_REWARD = 3.0
CLASS_COLOURS = np.array([shapes.GREEN, shapes.RED])
GREEN_GOAL = np.array([1.2, -0.2])  # where a green robot loads. It delivers at the opposite point
BAY = (0.33, 0.8)  # where the expert waits for the doorway

# A drawn robot's capabilities are its one-hot class, a step length, and the loads that it carries at once.
STRIDES = {"train": (0.15, 0.2, 0.3, 0.4), "unseen": (0.1, 0.12, 0.45, 0.5)}
CAPACITIES = {"train": (2, 3, 6, 18), "unseen": (1, 1, 20, 24)}

DoorwayWidth = Annotated[float, Interval(ge=0, le=rooms.WIDEST)]
Fleet = Literal["published", "drawn"]
Observation = Literal["published", "goals"]
ProgressReward = Annotated[float, Interval(ge=0, le=1000)]


class State(NamedTuple):
    loaded: Bool[Array, " robots"]  # not in the published observation, so a policy has to remember it
    deliveries: Int[Array, ""]
    distances: Float[Array, " robots"] | None = None  # from the goals before the last move, for `progress_reward`


def drawn_team(team: str) -> teams.Team:
    return teams.Kinds([[[green] * 4, [1 - green] * 4, STRIDES[team], CAPACITIES[team]] for green in (1, 0)])


def start_sites(doorway: float) -> lattices.Lattice:
    return lattices.FINE[np.abs(lattices.FINE[:, 0]) > rooms.THICKNESS] if doorway else lattices.FINE


def goals(now: Moment[State]) -> Float[Array, "robots 2"]:
    """A point in the zone that each robot needs next."""
    mirror = jnp.where(now.capabilities[:, :1] == 1, 1, np.array([1, -1]))
    return jnp.where(now.state.loaded[:, None], -GREEN_GOAL, GREEN_GOAL) * mirror


@dataclass(frozen=True, kw_only=True)
class Warehouse(Task[State]):
    """Green and red robots carry loads between their own zones, on paths that cross."""

    name = "warehouse"
    headline = "deliveries"
    arenas = "robotarium"
    benchmark = Benchmark({"deliveries": 1.7, "return": 8.4})

    robots: Annotated[int, Interval(ge=1, le=len(lattices.FINE))] = 4
    horizon: Horizon = 71
    visibility: teams.Visibility = "own"
    doorway: DoorwayWidth = 0.0
    """The width in metres of the doorway in a dividing wall, which is at least 0.3. With 0, there is no wall."""
    fleet: Fleet = "published"
    """With `drawn`, each episode draws every robot's step length and capacity."""
    observation: Observation = "published"
    """With `goals`, a robot also observes each robot's next goal and the doorway, but no team-mate's heading."""
    progress_reward: ProgressReward = 0.0
    """The reward for each metre of progress towards a goal, multiplied by the robot's capacity."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.doorway < rooms.NARROWEST:
            raise CoveyError(f"task.doorway must be at least {rooms.NARROWEST} m to let robots by, or 0 for no wall.")
        for row in (row for team in self.teams for row in team if self.fleet == "drawn"):
            if sorted(row[:2]) != [0, 1] or row[3] % 1:
                raise CoveyError(
                    "A robot in this task is [1, 0] or [0, 1], a step length and a whole number of loads. "
                    f"task.teams gives {list(row)}."
                )

    @property
    def wears(self) -> tuple[int, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return (2,) if self.fleet == "drawn" else ()

    def lineup(self) -> teams.Team:
        return drawn_team("train") if self.fleet == "drawn" else teams.classes(2)

    def unseen(self) -> teams.Team:
        return drawn_team("unseen") if self.fleet == "drawn" else super().unseen()

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        distances = jnp.zeros(self.robots) if self.progress_reward else None
        state = State(jnp.zeros(self.robots, bool), jnp.int32(0), distances)
        return lattices.scatter(key, start_sites(self.doorway), self.robots), state

    def obstacles(self, now: Moment[State]) -> Obstacles:
        return rooms.wall(self.doorway) if self.doorway else super().obstacles(now)

    def stride(self, now: Moment[State]) -> Float[ArrayLike, "*robots"]:
        return now.capabilities[:, 2] if self.fleet == "drawn" else super().stride(now)

    def _capacities(self, now: Moment[State]) -> Int[Array, " robots"]:
        return now.capabilities[:, 3].astype(jnp.int32) if self.fleet == "drawn" else jnp.ones(self.robots, jnp.int32)

    def _distances(self, now: Moment[State]) -> Float[Array, " robots"]:
        if self.doorway:
            return rooms.route_lengths(now.positions, goals(now))
        return jnp.linalg.norm(goals(now) - now.positions, axis=1)

    def react(self, now: Moment[State]) -> Moment[State]:
        return now._replace(state=now.state._replace(distances=self._distances(now))) if self.progress_reward else now

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], Reward]:
        state, capacities, (x, y) = now.state, self._capacities(now), now.positions.T
        y = jnp.where(now.capabilities[:, 0] == 1, y, -y)  # red's zones mirror green's
        loads = ~state.loaded & (x > ZONE_EDGE) & (y < 0)
        delivers = state.loaded & (x < -ZONE_EDGE) & (y > 0)
        delivered = (capacities * delivers).sum(dtype=jnp.int32)
        reward = LOAD_REWARD * (capacities * loads).sum() + DELIVERY_REWARD * delivered
        if state.distances is not None:
            reward += self.progress_reward * rooms.mix_rewards(capacities * (state.distances - self._distances(now)))
        state = state._replace(loaded=state.loaded ^ (loads | delivers), deliveries=state.deliveries + delivered)
        return now._replace(state=state), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        if self.observation == "goals":
            return rooms.view(now.poses, goals(now), self.order)
        return fields.team_poses(now.poses)

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"deliveries": now.state.deliveries}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        way = jnp.where(now.state.loaded, -1, 1)
        side = jnp.where(now.capabilities[:, 0] == 1, -way, way)
        lane = side * jnp.maximum(side * now.positions[:, 1], 0.2)
        targets = jnp.column_stack([1.25 * way, lane])
        if self.doorway:
            return rooms.take_turns(now.poses, targets, self.doorway, BAY, self._capacities(now) * self.stride(now))
        return steering.towards(now.positions, targets, swerve=1.2)

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return now.capabilities[:, :2] @ CLASS_COLOURS

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        x, y = (ARENA[0] + ZONE_EDGE) / 2, ARENA[1] / 2
        zones = np.array([(x, -y), (-x, y), (x, y), (-x, -y)])
        colours = CLASS_COLOURS[[0, 0, 1, 1]]
        scene = [
            shapes.boxes(zones, np.array([ARENA[0] - ZONE_EDGE, ARENA[1]]), colours, opacity=0.18),
            shapes.labels(zones * (1, 1.8), ["load", "deliver"] * 2, colours, height=0.1),
            shapes.discs(now.positions, 0.1, shapes.INK, opacity=0.45 * now.state.loaded),
            shapes.rings(now.positions, 0.1, self.colours(now)),
        ]
        if self.fleet == "drawn":
            above = now.positions + np.array([0, 0.16])
            scene.append(shapes.numerals(above, self._capacities(now), digits=2, height=0.1))
        return scene
