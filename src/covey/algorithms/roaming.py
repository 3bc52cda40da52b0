"""A bonus for exploring the arena. Random actions barely move a robot, so a distant reward may never be found."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

from covey.sim.robotarium.robot import ARENA

COLUMNS, ROWS = 8, 4  # one bit of a word for each cell


def first_visits(
    positions: Float[Array, "time envs robots 2"], first: Bool[Array, "time envs"]
) -> Bool[Array, "time envs robots"]:
    """Whether a robot is in a cell that it has not been in before, in this episode and this rollout."""

    def index(coordinate: Array, half: float, cells: int) -> UInt32[Array, "time envs robots"]:
        return jnp.clip((coordinate + half) * (cells / (2 * half)), 0, cells - 1).astype(jnp.uint32)

    cells = jnp.uint32(1) << index(positions[..., 0], ARENA[0], COLUMNS) * ROWS + index(
        positions[..., 1], ARENA[1], ROWS
    )

    def visit(visited: UInt32[Array, "envs robots"], row: tuple[Array, Array]) -> tuple[Array, Array]:
        cell, first = row
        visited = jnp.where(first[:, None], cell, visited)
        return visited | cell, visited & cell == 0

    return jax.lax.scan(visit, cells[0], (cells, first))[1]
