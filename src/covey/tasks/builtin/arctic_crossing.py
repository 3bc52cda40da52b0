"""Arctic Transport's rules when the wrong terrain is impassable. Robot i is the drone that scouts for robot i + 2."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from covey.tasks import fields, steering
from covey.tasks.builtin import terrain as grid
from covey.tasks.builtin.terrain import FAR, GRID, ROWS, Places, Terrain, Tiles

VIEW = np.indices((5, 7)).transpose(1, 2, 0) - (3, 3)  # three tiles ahead and to each side, and one behind
TIME_COST, UNSEEN_COST, DRONE_SHARE = 0.1, 0.5, 0.5
# For the expert: an unseen tile's cost, how many tiles ahead a drone scouts, and its distance from a ground robot.
UNSEEN_TILE, LOOK_AHEAD, CLEARANCE = 2.5, 8, 0.4


def in_sight(positions: Places, window: int) -> Bool[Array, "rows columns"]:
    """The tiles in a square of side `window` about either drone, and those under the ground robots."""
    sides = np.array([window, window, 1, 1])[:, None, None, None]
    return (2 * abs(grid.tiles_at(positions)[:, None, None] - GRID) < sides).all(axis=-1).any(axis=0)


class Crossing(NamedTuple):
    tiles: Tiles  # the tile of each ground robot
    seen: Bool[Array, "rows columns"]  # the tiles that any robot has seen
    to_go: Float[Array, "2 rows columns"]  # each ground robot's shortest distance in tiles, for the reward

    @classmethod
    def start(cls, terrain: Terrain, positions: Places, window: int) -> Self:
        seen = in_sight(positions, window) | (GRID[..., 0] % (ROWS - 1) == 0)  # the end rows never vary
        return cls(grid.tiles_at(positions[2:]), seen, grid.distances(jnp.where(grid.passable(terrain), 1.0, FAR)))

    @property
    def across(self) -> Bool[Array, " 2"]:
        return self.tiles[:, 0] == 0

    def advance(self, terrain: Terrain, positions: Places, window: int) -> tuple[Self, Float[Array, " robots"]]:
        tiles = grid.update_tiles(terrain, self.tiles, positions[2:])
        after = self._replace(tiles=tiles, seen=self.seen | in_sight(positions, window))
        own = grid.read(self.to_go, self.tiles, FAR) - grid.read(self.to_go, tiles, FAR) - TIME_COST * ~after.across
        unseen = after._unseen(tiles[:, None, None] + VIEW[:-1, 1:-1])  # beside a ground robot and ahead of it
        return after, jnp.concatenate([DRONE_SHARE * own - UNSEEN_COST * unseen.mean(axis=(1, 2)), own])

    def observe(self, terrain: Terrain, positions: Places) -> dict[str, fields.Field]:
        """Each map is 1 where that pair's ground robot can go, -1 where it cannot, and 0 where nobody has looked."""
        tiles = jnp.vstack([grid.tiles_at(positions[:2]), self.tiles])
        maps = jnp.tile(self.seen * jnp.where(grid.passable(terrain), 1.0, -1.0), (2, 1, 1))
        return {
            "within": fields.numbers(positions - grid.centres(tiles), -grid.TILE / 2, grid.TILE / 2),
            "map": fields.numbers(grid.read(maps, tiles[:, None, None] + VIEW, -1.0), -1, 1),
        }

    def plan(self, terrain: Terrain, positions: Places) -> Int[Array, " robots"]:
        """Ground robots follow the shortest routes on the map so far, and wait for a drone to see each next tile."""
        to_go = grid.distances(jnp.where(self.seen, jnp.where(grid.passable(terrain), 1.0, FAR), UNSEEN_TILE))
        route = [self.tiles]
        for _ in range(LOOK_AHEAD):
            route.append(grid.next_tiles(to_go, route[-1]))
        ahead = jnp.stack(route[1:], axis=1)
        unseen = self._unseen(ahead)
        onward = steering.UP + ((route[1] - self.tiles) @ grid.SIDES.T).argmax(axis=1)
        # A drone flies to the first unseen tile of its partner's route. If there is none, it moves aside.
        drones = positions[:2]
        away = drones - steering.nearest(drones, positions[2:], jnp.ones(2, bool))
        sidestep = drones.at[:, 0].add(jnp.where(away[:, 0] < 0, -1, 1) * (jnp.linalg.norm(away, axis=1) < CLEARANCE))
        first = grid.centres(ahead[np.arange(2), unseen.argmax(axis=1)])
        flight = steering.towards(drones, jnp.where(unseen.any(axis=1, keepdims=True), first, sidestep), swerve=0)
        return jnp.concatenate([flight, jnp.where(unseen[:, 0], steering.STAY, onward)])

    def _unseen(self, tiles: Int[Array, "2 ... 2"]) -> Bool[Array, "2 ..."]:
        return grid.read(jnp.stack([~self.seen] * 2), tiles, False)
