from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.errors import CoveyError
from covey.tasks import fields, shapes, steering, teams
from covey.tasks.builtin import terrain as grid
from covey.tasks.builtin.arctic_crossing import Crossing
from covey.tasks.builtin.terrain import COLUMNS, GOAL, GROUND, ICE, LEFT, OFF_GRID, ROWS, TILE, TOP, WATER
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.task import Actions, Horizon, Moment, Reward, Task

GOAL_LINE = 0.75
STARTS = np.array([(-0.3, -0.8, 0), (0.3, -0.8, 0), (-0.9, -0.8, 0), (0.9, -0.8, 0)])  # two drones, ice, water
STRIDES = np.array([(0.2, 0.2, 0.2, 0.2), (0.2, 0.3, 0.1, 0.2), (0.2, 0.1, 0.3, 0.2)])  # by class, then terrain
WINDOW = np.indices((3, 3)).reshape(2, -1) - 1
TERRAIN_COLOURS = np.array([(1, 1, 1), shapes.SKY, shapes.BLUE, shapes.GREEN])
TERRAIN_OPACITY = np.array([0, 0.22, 0.45, 0.3])
CLASS_COLOURS = np.array([shapes.ORANGE, shapes.SKY, shapes.BLUE])


class State(NamedTuple):
    terrain: Int[Array, "rows columns"]  # from the top left
    crossing: Crossing | None = None  # if the wrong terrain is impassable


def avoid_wrong_terrain(now: Moment[State], wanted: steering.Positions) -> steering.Positions:
    terrain, crossing = now.state
    if crossing is None:
        return wanted
    return jnp.vstack([wanted[:2], grid.limit_waypoints(terrain, crossing.tiles, now.positions[2:], wanted[2:])])


@dataclass(frozen=True, kw_only=True)
class ArcticTransport(Task[State]):
    """An ice robot and a water robot cross mixed terrain that only two drones can see."""

    name = "arctic-transport"
    headline = "success"
    arenas = "robotarium"
    benchmark = Benchmark({"success": 1.0, "return": -3.4})
    physics = Physics(limit_targets=avoid_wrong_terrain)

    robots: Annotated[int, Interval(ge=4, le=4)] = 4
    horizon: Horizon = 101
    visibility: teams.Visibility = "own"
    impassable: bool = False
    """Whether the wrong terrain stops a ground robot. Otherwise it only slows the robot."""
    window: Annotated[int, Interval(ge=0, le=2 * COLUMNS - 1)] = 3
    """The side of the square of tiles that a drone sees: odd, or 0. It must be 3 unless `impassable` is true."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window != 3 and not self.impassable:
            raise CoveyError("task.window can differ from 3 only with task.impassable = true.")
        if self.window and self.window % 2 == 0:
            raise CoveyError(f"A drone is in the middle of its window, so task.window is odd or 0, not {self.window}.")

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet(np.eye(3)[[0, 0, 1, 2]].tolist())

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        mixed = jax.random.randint(key, (ROWS - 2, COLUMNS), ICE if self.impassable else GROUND, WATER + 1)
        poses, terrain = jnp.asarray(STARTS), jnp.vstack([jnp.full(COLUMNS, GOAL), mixed, jnp.full(COLUMNS, GROUND)])
        if not self.impassable:
            return poses, State(terrain)
        terrain = grid.with_routes(jax.random.fold_in(key, 2), terrain, grid.tiles_at(poses[2:, :2]))
        return poses, State(terrain, Crossing.start(terrain, poses[:, :2], self.window))

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        row, column = grid.tiles_at(now.positions).T
        return (now.capabilities * jnp.asarray(STRIDES.T)[now.state.terrain[row, column]]).sum(axis=1)

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], Reward]:
        if now.state.crossing:
            crossing, reward = now.state.crossing.advance(now.state.terrain, now.positions, self.window)
            return now._replace(state=now.state._replace(crossing=crossing)), reward
        return now, -0.05 * jnp.maximum(GOAL_LINE - now.positions[2:, 1], 0).sum() - 0.1 * ~self.complete(now)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        if now.state.crossing:
            return fields.team_poses(now.poses) | now.state.crossing.observe(now.state.terrain, now.positions)
        row, column = grid.tiles_at(now.positions).T
        rows, columns = row[:2, None] + WINDOW[0], column[:2, None] + WINDOW[1]
        on_grid = (rows >= 0) & (rows < ROWS) & (columns >= 0) & (columns < COLUMNS)
        windows = jnp.where(on_grid, now.state.terrain[rows, columns], OFF_GRID)
        return fields.team_poses(now.poses) | {
            "underfoot": fields.categories(now.state.terrain[row, column], GROUND, GOAL),
            "windows": fields.categories(self.to_all(windows), OFF_GRID, GOAL),
        }

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (now.state.crossing.across if now.state.crossing else now.positions[2:, 1] > GOAL_LINE).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": self.complete(now)}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        if now.state.crossing:
            return now.state.crossing.plan(now.state.terrain, now.positions)
        return jnp.full(self.robots, steering.UP)  # turning is so slow that a detour seldom pays

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return now.capabilities @ CLASS_COLOURS

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        rows, columns = np.indices((ROWS, COLUMNS)).reshape(2, -1) + 0.5
        tiles, codes = np.column_stack([LEFT + TILE * columns, TOP - TILE * rows]), now.state.terrain.ravel()
        opacity = jnp.asarray(TERRAIN_OPACITY)[codes]
        if now.state.crossing:  # a tile is faint until a drone has seen it
            opacity *= jnp.where(now.state.crossing.seen.ravel(), 1.5, 0.3)
        return [
            shapes.boxes(tiles, TILE - 0.01, jnp.asarray(TERRAIN_COLOURS)[codes], opacity),
            shapes.labels(np.array([0, TOP - TILE / 2]), ["goal"], height=0.12),
            shapes.rings(now.positions, 0.1, self.colours(now)),
            shapes.labels(now.positions[2:] - np.array([0, 0.16]), ["ice", "water"], height=0.1),
        ]
