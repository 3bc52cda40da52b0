from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

# Places are for the Robotarium's arena, and stretch with any other. Patches and sensing ranges scale with its size.
STARTS = lattices.lattice((-1.4, -0.8), 0.4, columns=3, rows=5)
REGION = np.array([(-1.05, -0.95), (1.3, 0.95)])  # the corners within which the patches lie
NARROWEST, WIDEST, LAYOUTS, POINTS = 0.1, 0.42, 16, 20
# Points spread evenly over the unit disc, each turned from the last by the golden angle.
TURNS = np.arange(POINTS) * np.pi * (3 - np.sqrt(5))
DISC = np.sqrt((np.arange(POINTS)[:, None] + 0.5) / POINTS) * np.column_stack([np.cos(TURNS), np.sin(TURNS)])
TEAM_SHARE, FINDING_REWARD = 0.25, 0.5
GRID = lattices.lattice((-0.85, -0.7), 0.2, columns=11, rows=8)  # where the expert searches


class State(NamedTuple):
    centres: Float[Array, "patches 2"]
    radii: Float[Array, " patches"]  # narrowest first
    found: Bool[Array, " patches"]
    searched: Bool[Array, " sites"]  # the sites of `GRID` that have been in range
    covered: Float[Array, ""]  # the share of the density that is in range now
    total: Float[Array, ""]  # the sum of `covered` over the episode

    @property
    def points(self) -> Float[Array, "points 2"]:
        return (self.centres[:, None] + self.radii[:, None, None] * DISC).reshape(-1, 2)

    @property
    def weights(self) -> Float[Array, " points"]:
        return jnp.repeat(self.radii / self.radii.sum() / POINTS, POINTS)


def in_range(now: Moment[State], places: Float[Array | np.ndarray, "places 2"]) -> Bool[Array, "robots places"]:
    x, y = (now.positions[:, axis, None] - places[:, axis] for axis in range(2))
    return x**2 + y**2 < now.capabilities**2


@dataclass(frozen=True, kw_only=True)
class Coverage(Task[State]):
    """Robots with different sensing ranges find hidden patches, and keep as much of them in range as they can."""

    name = "coverage"
    headline = "coverage"
    arenas = "rectangles"
    wears = (0,)

    robots: Annotated[int, Interval(ge=1, le=len(STARTS))] = 4
    horizon: Horizon = 80
    visibility: teams.Visibility = "full"
    patches: Annotated[int, Interval(ge=1, le=12)] = 6
    """The number of patches in the density."""
    known: bool = False
    """Whether every patch starts as found."""

    @property
    def scale(self) -> float:
        return min(self.arena.relative_size)

    @property
    def grid(self) -> lattices.Lattice:
        return GRID * self.arena.relative_size

    def lineup(self) -> teams.Team:
        return teams.Distribution([0.12 * self.scale], [0.4 * self.scale])  # sensing range

    def unseen(self) -> teams.Team:
        return teams.CapabilitySet([(reach * self.scale,) for reach in (0.08, 0.1, 0.45, 0.5)], sampled=True)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        robot_key, radius_key, centre_key = jax.random.split(key, 3)
        shares = (jax.random.uniform(radius_key, (self.patches,)) + np.arange(self.patches)) / self.patches
        radii, region = (NARROWEST + (WIDEST - NARROWEST) * shares) * self.scale, REGION * self.arena.relative_size
        low, high = region[0] + radii[:, None], region[1] - radii[:, None]
        # Of several layouts, the one whose patches overlap least is kept.
        layouts = jax.random.uniform(centre_key, (LAYOUTS, self.patches, 2), float, low, high)
        overlaps = jnp.maximum(radii + radii[:, None] - jax.vmap(steering.gaps)(layouts, layouts), 0)
        centres = layouts[(overlaps * (1 - np.eye(self.patches))).sum(axis=(1, 2)).argmin()]
        sites = lattices.fitted(self, STARTS)[: 5 * -(-self.robots // 5)]  # the fewest columns
        poses = lattices.scatter(robot_key, sites, self.robots)
        found, searched = jnp.full(self.patches, self.known), jnp.zeros(len(GRID), bool)
        return poses, State(centres, radii, found, searched, jnp.zeros(()), jnp.zeros(()))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        old = now.state
        finds = in_range(now, old.centres) & ~old.found
        found, searched = old.found | finds.any(axis=0), old.searched | in_range(now, self.grid).any(axis=0)
        sensed = in_range(now, old.points) & jnp.repeat(found, POINTS)
        watchers = sensed.sum(axis=0)
        covered, alone = (old.weights * (watchers > 0)).sum(), (old.weights * sensed * (watchers == 1)).sum(axis=1)
        state = old._replace(found=found, searched=searched, covered=covered, total=old.total + covered)
        return now._replace(state=state), alone + TEAM_SHARE * covered + FINDING_REWARD * finds.sum(axis=1)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        state = now.state
        mapped = jnp.where(state.found[:, None], jnp.column_stack([state.centres, state.radii]), fields.NOWHERE)
        gaps = jnp.where(state.found, steering.gaps(now.positions, state.centres), jnp.inf)
        rows = mapped[jax.lax.top_k(-gaps, self.patches)[1]]  # nearest first
        patches = fields.sightings(rows, NARROWEST * self.scale, WIDEST * self.scale)
        return fields.team_poses(now.poses) | {"patches": patches}

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        state = now.state
        return {"coverage": state.total / self.horizon, "final_coverage": state.covered, "found": state.found.mean()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Lloyd's algorithm on a power diagram. The missing patches' weight is spread over the unsearched sites."""
        state, left = now.state, ~now.state.searched
        missing = (~state.found).sum() * (NARROWEST + WIDEST) / 2 * self.scale
        mapped = jnp.repeat(state.found * state.radii / POINTS, POINTS)
        weights = jnp.concatenate([mapped, missing * left / jnp.maximum(left.sum(), 1)])
        places = jnp.vstack([state.points, self.grid])
        power = steering.gaps(now.positions, places) ** 2 - now.capabilities**2
        # Far points weigh less, or a robot would stop between two patches. The 1e-4 moves a robot whose cell is empty.
        cells = np.arange(self.robots)[:, None] == power.argmin(axis=0)
        pull = weights * (cells + 1e-4) / (power + 2 * now.capabilities**2 + 1e-6)
        centroids = pull @ places / jnp.maximum(pull.sum(axis=1, keepdims=True), 1e-12)
        size = self.robot.relative_size
        return steering.towards(now.positions / size, centroids / size, within=0.03, swerve=0.8)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        state, colours = now.state, self.colours(now)
        found = jnp.repeat(state.found, POINTS)
        covered = found & in_range(now, state.points).any(axis=0)
        shades = jnp.where(state.found[:, None], shapes.ORANGE, shapes.INK)
        dots = jnp.where(covered[:, None], shapes.GREEN, jnp.repeat(shades, POINTS, axis=0))
        return [
            shapes.discs(state.centres, state.radii, shades, opacity=jnp.where(state.found, 0.15, 0.05)),
            shapes.discs(state.points, 0.018 * self.scale, dots, opacity=jnp.where(found, 1, 0.2)),
            shapes.rings(now.positions, now.capabilities[:, 0], colours),
        ]
