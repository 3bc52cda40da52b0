"""Arctic Transport's grid of tiles, and routes across it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from covey.tasks.steering import MOVES, UP

ROWS, COLUMNS, TILE = 8, 12, 0.25
LEFT, TOP = -1.5, 1.0
OFF_GRID, GROUND, ICE, WATER, GOAL = range(-1, 4)
WRONG = np.array([WATER, ICE])  # the terrain that stops the ice robot, and the water robot
GRID = np.indices((ROWS, COLUMNS)).transpose(1, 2, 0)  # each tile's row and column
SIDES = np.array([(-1, 0), (1, 0), (0, 1), (0, -1)])  # in the order of the moves: up, down, right and left
MARGIN = 0.05  # the least gap between a waypoint and a tile's edge, since a robot swings sideways as it turns
CRAWL = 0.04  # the step length of a robot that is backing out of the wrong terrain
MEANDER = 2  # the most columns by which a cleared route shifts in a row
FAR = (
    40  # stands for an infinite distance, in tiles. A cleared route is shorter than this from anywhere in the first row
)

Tiles = Int[Array, "count 2"]  # rows and columns, from the top left
Places = Float[Array, "count 2"]
Terrain = Int[Array, "rows columns"]


def tiles_at(positions: Places) -> Tiles:
    x, y = positions.T
    rows, columns = jnp.clip((TOP - y) / TILE, 0, ROWS - 1), jnp.clip((x - LEFT) / TILE, 0, COLUMNS - 1)
    return jnp.column_stack([rows, columns]).astype(int)


def centres(tiles: Int[ArrayLike, "*count 2"]) -> Float[Array, "*count 2"]:
    return jnp.array([LEFT, TOP]) + TILE * (jnp.asarray(tiles)[..., ::-1] + 0.5) * np.array([1, -1])


def read(maps: Shaped[Array, "count rows columns"], tiles: Int[Array, "count ... 2"], outside: float) -> Array:
    """Look up `tiles[i]` in `maps[i]`. A tile off the grid gives `outside`."""
    which = np.arange(len(maps)).reshape(-1, *[1] * (tiles.ndim - 2))
    on_grid = ((tiles >= 0) & (tiles < np.array([ROWS, COLUMNS]))).all(axis=-1)
    return jnp.where(on_grid, maps[which, tiles[..., 0], tiles[..., 1]], outside)


def passable(terrain: Terrain) -> Bool[Array, "2 rows columns"]:
    return terrain != WRONG[:, None, None]


def with_routes(key: PRNGKeyArray, terrain: Terrain, starts: Tiles) -> Terrain:
    """Clear a route for each robot: a random walk from its start to the top, whose wrong terrain becomes ground."""
    shifts = jax.random.randint(key, (2, ROWS), -MEANDER, MEANDER + 1)
    leaves = starts[:, 1:] + shifts.cumsum(axis=1)  # the column at which the walk leaves each row, from the bottom
    ends = jnp.clip(jnp.stack([leaves - shifts, leaves]), 0, COLUMNS - 1)[..., ::-1, None]
    on_route = (ends.min(axis=0) <= np.arange(COLUMNS)) & (np.arange(COLUMNS) <= ends.max(axis=0))
    return jnp.where((on_route & ~passable(terrain)).any(axis=0), GROUND, terrain)


def distances(costs: Float[Array, "count rows columns"]) -> Float[Array, "count rows columns"]:
    """The cost of the cheapest route from each tile to the top row, up to `FAR`, by the Bellman-Ford method."""

    def relax(_: int, known: Array) -> Array:
        edged = jnp.pad(known, [(0, 0), (1, 1), (1, 1)], constant_values=FAR)
        beside = [edged[:, 1 + down : 1 + down + ROWS, 1 + right : 1 + right + COLUMNS] for down, right in SIDES]
        return jnp.minimum(known, costs + jnp.stack(beside).min(axis=0))

    return jax.lax.fori_loop(0, FAR, relax, jnp.full(costs.shape, FAR, float).at[:, 0].set(0))


def next_tiles(to_go: Float[Array, "count rows columns"], tiles: Tiles) -> Tiles:
    """The next tile on each shortest route."""
    onward = jnp.asarray(SIDES)[read(to_go, tiles[:, None] + SIDES, FAR).argmin(axis=1)]
    return tiles + onward * (tiles[:, :1] > 0)


def limit_waypoints(terrain: Terrain, tiles: Tiles, positions: Places, wanted: Places) -> Places:
    """Clip each waypoint to the robot's tile and the one that it heads for. On the wrong terrain, back out."""
    heads = ((wanted - positions) @ MOVES[UP:].T).argmax(axis=1)
    beside = jnp.clip(tiles + jnp.asarray(SIDES)[heads], 0, np.array([ROWS, COLUMNS]) - 1)
    ends, reach = centres(jnp.stack([tiles, beside])), TILE / 2 - MARGIN
    onward = jnp.clip(wanted, ends.min(axis=0) - reach, ends.max(axis=0) + reach)
    back = positions + jnp.clip(ends[0] - positions, -CRAWL, CRAWL)
    return jnp.where(read(passable(terrain), tiles_at(positions), False)[:, None], onward, back)


def update_tiles(terrain: Terrain, tiles: Tiles, positions: Places) -> Tiles:
    """A robot's tile changes only to a passable one beside it, so a push from the barrier gains it nothing."""
    under = tiles_at(positions)
    allowed = read(passable(terrain), under, False) & (abs(under - tiles).sum(axis=1) <= 1)
    return jnp.where(allowed[:, None], under, tiles)
