from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, shapes, steering, teams
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, Task

ROWS, COLUMNS, TILE = 8, 12, 0.25
LEFT, TOP = -1.5, 1.0
OFF_GRID, GROUND, ICE, WATER, GOAL = range(-1, 4)
GOAL_LINE = 0.75
STARTS = np.array([(-0.3, -0.8, 0), (0.3, -0.8, 0), (-0.9, -0.8, 0), (0.9, -0.8, 0)])  # two drones, ice, water
STRIDES = np.array([(0.2, 0.2, 0.2, 0.2), (0.2, 0.3, 0.1, 0.2), (0.2, 0.1, 0.3, 0.2)])  # by class, then terrain
WINDOW = np.indices((3, 3)).reshape(2, -1) - 1
TERRAIN_COLOURS = np.array([(1, 1, 1), shapes.SKY, shapes.BLUE, shapes.GREEN])
TERRAIN_OPACITY = np.array([0, 0.22, 0.45, 0.3])
CLASS_COLOURS = np.array([shapes.ORANGE, shapes.SKY, shapes.BLUE])


class State(NamedTuple):
    terrain: Int[Array, "rows columns"]  # from the top left


def cells(now: Moment[State]) -> tuple[Int[Array, " robots"], Int[Array, " robots"]]:
    x, y = now.positions.T
    rows, columns = jnp.clip((TOP - y) / TILE, 0, ROWS - 1), jnp.clip((x - LEFT) / TILE, 0, COLUMNS - 1)
    return rows.astype(int), columns.astype(int)


@dataclass(frozen=True, kw_only=True)
class ArcticTransport(Task[State]):
    """An ice robot and a water robot cross mixed terrain that only two drones can see."""

    name = "arctic-transport"
    headline = "success"
    benchmark = Benchmark({"success": 1.0, "return": -3.4})

    robots: Annotated[int, Interval(ge=4, le=4)] = 4
    horizon: Horizon = 101
    visibility: teams.Visibility = "own"

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet(np.eye(3)[[0, 0, 1, 2]].tolist())

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        mixed = jax.random.randint(key, (ROWS - 2, COLUMNS), GROUND, WATER + 1)
        return jnp.asarray(STARTS), State(jnp.vstack([jnp.full(COLUMNS, GOAL), mixed, jnp.full(COLUMNS, GROUND)]))

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return (now.capabilities * jnp.asarray(STRIDES.T)[now.state.terrain[cells(now)]]).sum(axis=1)

    def advance(
        self, now: Moment[State], actions: Actions, key: PRNGKeyArray
    ) -> tuple[Moment[State], Float[Array, ""]]:
        return now, -0.05 * jnp.maximum(GOAL_LINE - now.positions[2:, 1], 0).sum() - 0.1 * ~self.complete(now)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        row, column = cells(now)
        rows, columns = row[:2, None] + WINDOW[0], column[:2, None] + WINDOW[1]
        on_grid = (rows >= 0) & (rows < ROWS) & (columns >= 0) & (columns < COLUMNS)
        windows = jnp.where(on_grid, now.state.terrain[rows, columns], OFF_GRID)
        return fields.team_poses(now.poses) | {
            "underfoot": fields.categories(now.state.terrain[row, column], GROUND, GOAL),
            "windows": fields.categories(self.to_all(windows), OFF_GRID, GOAL),
        }

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (now.positions[2:, 1] > GOAL_LINE).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": self.complete(now)}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        return jnp.full(self.robots, steering.UP)  # turning is so slow that a detour seldom pays

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return now.capabilities @ CLASS_COLOURS

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        rows, columns = np.indices((ROWS, COLUMNS)).reshape(2, -1) + 0.5
        tiles, codes = np.column_stack([LEFT + TILE * columns, TOP - TILE * rows]), now.state.terrain.ravel()
        return [
            shapes.boxes(tiles, TILE - 0.01, jnp.asarray(TERRAIN_COLOURS)[codes], jnp.asarray(TERRAIN_OPACITY)[codes]),
            shapes.rings(now.positions, 0.1, self.colours(now)),
        ]
