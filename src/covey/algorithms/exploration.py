"""How robots explore in training."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from covey.nets.distributions import MASKED, ActionDistribution, Categorical, Scores
from covey.sim.arena import Arena

COLUMNS, ROWS = 8, 4  # the arena's cells, which are the 32 bits of an integer
DEFAULT_DEVIATION = 0.01  # of rewards that are all the same, so that robots roam until one finds another


class Exploration(NamedTuple):
    """An `explore` for `run_rollout`, of your own.

    Attributes:
        noise: Maps a key and the shape `(time, envs, robots)` to a whole rollout's noise, whose shape begins so.
        select: Maps the network's outputs and one time step's noise to actions. It must take any batch shape.
    """

    noise: Callable[[PRNGKeyArray, tuple[int, int, int]], Array]
    select: Callable[[Scores, Array], Array]


def sampling(distribution: ActionDistribution) -> Exploration:
    def uniform(key: PRNGKeyArray, shape: tuple[int, int, int]) -> Float[Array, "time envs robots size"]:
        count = math.prod(shape) * distribution.size  # XLA is slow along a short last axis
        return jax.random.uniform(key, (count,), minval=np.finfo(np.float32).tiny).reshape(*shape, -1)

    if isinstance(distribution, Categorical):  # this is its Gumbel noise, with the logarithms left to the fused call
        return Exploration(uniform, lambda scores, noise: distribution.sample(scores, -jnp.log(-jnp.log(noise))))
    return Exploration(lambda key, shape: distribution.noise(key, (*shape, distribution.size)), distribution.sample)


def epsilon_greedy(epsilon: ArrayLike, hold: int = 1) -> Exploration:
    """Return an `explore` for `run_rollout` that is epsilon-greedy.

    Each robot takes a random allowed action with the probability `epsilon`, and otherwise its best one. Each random
    draw lasts for `hold` time steps.
    """

    def noise(key: PRNGKeyArray, shape: tuple[int, int, int]) -> Float[Array, "time envs robots"]:
        time, *team = shape
        return jnp.repeat(jax.random.uniform(key, (math.ceil(time / hold), *team)), hold, axis=0)[:time]

    def select(scores: Scores, uniform: Float[Array, "envs robots"]) -> Int[Array, "envs robots"]:
        # Below epsilon the draw is still uniform, so it also picks the action.
        allowed = scores != MASKED
        rank = (allowed[..., None, :] & np.tri(scores.shape[-1], k=-1, dtype=bool)).sum(axis=-1)
        picked = jnp.floor(uniform * allowed.sum(axis=-1) / epsilon)[..., None] == rank
        return jnp.where(picked & allowed, jnp.inf, scores).argmax(axis=-1)

    return Exploration(noise, select)


class RoamingBonus(NamedTuple):
    """What a robot earns for a new cell: a fixed amount, and a multiple of the spread of the task's rewards."""

    fixed: Float[Array, ""]
    relative: Float[Array, ""] | None

    def size(self, reward: Float[Array, "time envs robots"], active: Bool[Array, "time envs robots"] | None) -> Array:
        if self.relative is None:
            return self.fixed
        varies = reward.max(where=active, initial=-jnp.inf) > reward.min(where=active, initial=jnp.inf)
        deviation = jnp.abs(reward - reward.mean(where=active)).mean(where=active)
        return self.fixed + self.relative * jnp.where(varies, deviation, DEFAULT_DEVIATION)


def first_visits(
    arena: Arena, positions: Float[Array, "time envs robots 2"], first: Bool[Array, "time envs"]
) -> Bool[Array, "time envs robots"]:
    """Whether a robot is in a cell that it has not been in before, in this episode and this rollout.

    Random actions barely move a robot, so without a bonus for this a distant reward may never be found.
    """

    def index(axis: int, cells: int) -> UInt32[Array, "time envs robots"]:
        along = (positions[..., axis] - arena.corners[0][axis]) * (cells / (2 * arena.half[axis]))
        return jnp.clip(along, 0, cells - 1).astype(jnp.uint32)

    column, row = index(0, COLUMNS), index(1, ROWS)
    cells = jnp.uint32(1) << column * ROWS + row

    def visit(visited: UInt32[Array, "envs robots"], row: tuple[Array, Array]) -> tuple[Array, Array]:
        cell, first = row
        visited = jnp.where(first[:, None], cell, visited)
        return visited | cell, visited & cell == 0

    return jax.lax.scan(visit, cells[0], (cells, first))[1]
