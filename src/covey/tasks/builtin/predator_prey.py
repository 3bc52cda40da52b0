from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from covey.errors import CoveyError
from covey.tasks import fields, lattices, shapes, steering
from covey.tasks.builtin.floor import WAYPOINT_BOX
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, Reward, Task

TAG_RADIUS, TAG_REWARD = 0.2, 10.0
_ANGLES = np.arange(8) * np.pi / 4
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
JUMPS = (_DIRECTIONS[:, None] * np.linspace(0.05, 0.3, 4)[:, None]).reshape(-1, 2)  # the first wins a tie
TIE = 1e-6  # jumps this close count as tied, so that rounding does not choose between them
RESPAWN_SITES = lattices.lattice((-1.4, -0.8), 0.4, columns=8, rows=5)

Metres = Annotated[float, Interval(ge=0, le=4)]
Shaping = Annotated[float, Interval(ge=0, le=100)]


class State(NamedTuple):
    prey: Float[Array, " 3"]  # the heading is noise at the start, and then 0
    tagged: Bool[Array, ""]  # whether the prey was tagged in the last time step
    tags: Int[Array, ""]
    distances: Float[Array, " robots"] | None = None  # from the prey, before the robots' move. Only shaping needs them


def distances(now: Moment[State]) -> Float[Array, " robots"]:
    return steering.gaps(now.positions, now.state.prey[None, :2])[:, 0]


def prey_label(now: Moment[State]) -> shapes.Shapes:
    """Label the prey on the side towards the arena's centre, because it is often against a wall."""
    x, y = now.state.prey[:2]
    return shapes.labels(jnp.array([x, y + jnp.where(y > 0, -0.13, 0.13)]), ["prey"], height=0.1)


@dataclass(frozen=True, kw_only=True)
class PredatorPrey(Task[State]):
    """Predators corner a prey that is nearly three times as fast."""

    name = "predator-prey"
    headline = "tags"
    arenas = "robotarium"
    benchmark = Benchmark({"tags": 5.9, "return": 58.8})

    robots: Annotated[int, Interval(ge=1, le=len(lattices.COARSE) - 1)] = 3
    horizon: Horizon = 101
    support: Metres = 0.0
    """A tag needs a second predator within this many metres of the prey. With 0, one predator is enough."""
    respawn: Metres = 0.0
    """Once reached, the prey reappears at least this many metres from every predator. With 0, it stays."""
    shaping: Shaping = 0.0
    """A predator's own reward for each metre that it drives towards the prey."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.support and self.robots < 2:
            raise CoveyError("With task.support, a tag needs two predators. Raise task.robots, or set task.support=0.")

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        places = lattices.scatter(key, lattices.COARSE, self.robots + 1)
        before = jnp.zeros(self.robots) if self.shaping else None
        return places[:-1], State(places[-1], jnp.asarray(False), jnp.int32(0), before)

    def _reach(self, now: Moment[State]) -> Float[ArrayLike, "*robots"]:
        return TAG_RADIUS

    def _supported(self, distances: Float[Array, " robots"]) -> Bool[Array, " robots"]:
        """Which predators have the support that a tag needs."""
        near = distances < self.support
        return (near.sum() > near) | (self.support == 0)

    def react(self, now: Moment[State]) -> Moment[State]:
        box = jnp.asarray(WAYPOINT_BOX)
        landings = jnp.clip(now.state.prey[:2] + JUMPS, -box, box)
        clearance = steering.gaps(now.positions, landings).min(axis=0)
        landing = landings[(clearance >= clearance.max() - TIE).argmax()]
        now = now._replace(state=now.state._replace(prey=jnp.append(landing, 0)))
        return now._replace(state=now.state._replace(distances=distances(now))) if self.shaping else now

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], Reward]:
        (prey, _, tags, before), after = now.state, distances(now)
        reached = after < self._reach(now)
        tagged = (reached & self._supported(after)).any()
        if self.respawn:
            prey = jnp.where(reached.any(), self._far_site(now, key), prey)
        reward = TAG_REWARD * tagged
        if before is not None:
            reward += self.shaping * (before - after)
        return now._replace(state=State(prey, tagged, tags + tagged, before)), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        prey = self.to_all(now.state.prey)
        return fields.team_poses(now.poses) | {
            "prey": fields.points(prey[:, :2]),
            "prey_heading": fields.numbers(prey[:, 2], -np.pi, np.pi),
        }

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"tags": now.state.tags}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Close an arc on the prey's corner, with no robot ahead of the rest to open a gap."""
        side = jnp.where(now.state.prey[:2] < 0, -1, 1)
        corner = side * np.array(WAYPOINT_BOX)
        inward = -side * (now.positions - corner)
        bearing, distance = jnp.arctan2(inward[:, 1], inward[:, 0]), jnp.linalg.norm(inward, axis=1)
        post = ((bearing[:, None] > bearing).sum(axis=1) + 0.1) / (self.robots - 0.8) * np.pi / 2
        radius = jnp.clip(distance.max() - 0.3, 0.15, 1)
        posts = corner - side * radius * jnp.column_stack([jnp.cos(post), jnp.sin(post)])
        return steering.towards(now.positions, posts, swerve=0)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return [
            shapes.rings(now.positions, self._reach(now), self.colours(now), opacity=0.6),
            shapes.discs(now.state.prey[:2], 0.05, jnp.where(now.state.tagged, shapes.RED, shapes.ORANGE)),
            prey_label(now),
        ]

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return self.to_all(shapes.BLUE)

    def _far_site(self, now: Moment[State], key: PRNGKeyArray) -> Float[Array, " 3"]:
        """Draw a site at least `respawn` from every predator, or take the furthest if there is none."""
        clearance = steering.gaps(now.positions, RESPAWN_SITES).min(axis=0)
        priority = jnp.where(
            clearance >= self.respawn, self.respawn + jax.random.uniform(key, clearance.shape), clearance
        )
        return jnp.append(jnp.asarray(RESPAWN_SITES)[priority.argmax()], 0)
