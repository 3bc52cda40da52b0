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

LANDMARKS = 6
STARTS = lattices.lattice((-1.25 / 3, -0.75), 0.3, columns=3, rows=5)
TAG_REWARD, TIME_PENALTY = 5.0, 0.05


class State(NamedTuple):
    landmarks: Float[Array, "landmarks 3"]  # the heading is noise, but is observed
    sensed: Bool[Array, " landmarks"]
    tagged: Bool[Array, " landmarks"]  # not observed


@dataclass(frozen=True, kw_only=True)
class Discovery(Task[State]):
    """Sensing robots find hidden landmarks, and tagging robots tag them."""

    name = "discovery"
    headline = "tagged"
    arenas = "robotarium"
    benchmark = Benchmark({"tagged": 5.7, "return": 30.0})
    wears = (0, 1)

    robots: Annotated[int, Interval(ge=2, le=len(STARTS))] = 4
    horizon: Horizon = 101
    visibility: teams.Visibility = "full"

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet([(0.45, 0), (0, 0.25)])  # sensing radius, tagging radius

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        robot_key, landmark_key = jax.random.split(key)
        landmarks, none = lattices.scatter(landmark_key, lattices.COARSE, LANDMARKS), jnp.zeros(LANDMARKS, bool)
        return lattices.scatter(robot_key, STARTS, self.robots), State(landmarks, none, none)

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], TeamReward]:
        landmarks, sensed, tagged = now.state
        gaps = steering.gaps(now.positions, landmarks[:, :2])
        found = (gaps < now.capabilities[:, :1]).any(axis=0) & ~sensed
        tags = (gaps < now.capabilities[:, 1:]) & ~tagged  # two robots that arrive together are both paid
        waived = 2 * tagged.sum() + tags.sum() == LANDMARKS  # as published: when half are tagged, not when all are
        reward = found.sum() + TAG_REWARD * tags.sum() - TIME_PENALTY * ~waived
        return now._replace(state=State(landmarks, sensed | found, tagged | tags.any(axis=0))), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        seen = jnp.where(now.state.sensed[:, None], now.state.landmarks, fields.NOWHERE)
        return fields.team_poses(now.poses) | {"landmarks": fields.sightings(self.to_all(seen), -np.pi, np.pi)}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return now.state.tagged.all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"tagged": now.state.tagged.sum(), "sensed": now.state.sensed.sum()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        wanted = jnp.where(now.capabilities[:, :1] > 0, ~now.state.sensed, ~now.state.tagged)
        return steering.towards(now.positions, steering.nearest(now.positions, now.state.landmarks[:, :2], wanted))

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.where(now.capabilities[:, :1] > 0, shapes.GREEN, shapes.BLUE)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return search_scene(now, now.state.landmarks[:, :2], now.state.sensed, now.state.tagged, self.colours(now))


def search_scene(
    now: Moment,
    places: Float[Array, "places 2"],
    sensed: Bool[Array, " places"],
    tagged: Bool[Array, " places"],
    colours: Float[Array, "robots 3"],
) -> list[shapes.Shapes]:
    return [
        shapes.discs(places, 0.06, jnp.where(sensed[:, None], shapes.GREEN, shapes.INK), opacity=~tagged),
        shapes.rings(places, 0.06, shapes.BLUE, opacity=0.5 * tagged),
        shapes.rings(now.positions, now.capabilities.max(axis=1), colours, opacity=0.6),
    ]
