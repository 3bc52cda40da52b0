"""The barrier's quadratic program, solved by coordinate ascent on its dual (Hildreth's method).

Find the velocities q nearest to the wanted ones such that `offset . (q_i - q_j) >= least` for every pair, and
`low <= normal . q_i <= high` for each of a robot's slabs. A constraint's dual is how hard it pushes. A sweep visits
every constraint once, and changes its push so that it just holds, or lets go. With a fixed number of
sweeps, an infeasible program gives a finite compromise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jaxtyping import Array, Float, Int

from covey.sim.robotarium.robot import Each, Vector

SHORTEST_OFFSET = 0.01  # keeps the push finite between two robots on one spot

EachRound = Float[Array, "rounds robots *batch"]


class Pairs(NamedTuple):
    """Each robot's constraint with its partner, round by round. Both partners hold a copy, so nothing is scattered."""

    offset: Vector
    least: EachRound  # minus infinity for a pair that is dropped


class Slab(NamedTuple):
    normal: Vector  # of unit length
    low: Each | float
    high: Each | float


class Duals(NamedTuple):
    pairs: EachRound
    slabs: tuple[Each, ...]


def partners(robots: int) -> Int[np.ndarray, "rounds robots"]:
    """A round-robin tournament: every pair meets once, and the pairs of a round share no robot.

    A round is therefore one vector operation. In an odd team, the robot that sits out is its own partner.
    """
    rounds = robots - 1 + robots % 2
    table = (2 * np.arange(rounds)[:, None] - np.arange(robots)) % rounds
    if robots % 2 == 0:
        table[:, -1] = np.arange(rounds)
        np.fill_diagonal(table, robots - 1)
    return table.astype(np.int32)


def of_partner(values: Vector, partner: Int[np.ndarray | Array, "..."]) -> Vector:
    return Vector(*(v.at[partner].get(mode="promise_in_bounds", wrap_negative_indices=False) for v in values))


def cold_duals(like: Each, slabs: int) -> Duals:
    return Duals(jnp.zeros((len(partners(len(like))), *like.shape), like.dtype), (jnp.zeros_like(like),) * slabs)


def solve(wanted: Vector, pairs: Pairs, slabs: Sequence[Slab], duals: Duals, sweeps: int) -> tuple[Vector, Duals]:
    """Improve on `duals`, the last tick's, for a fixed number of sweeps."""
    schedule = jnp.asarray(partners(len(wanted.x)))
    stiffness = 2 * jnp.maximum(pairs.offset.dot(pairs.offset), SHORTEST_OFFSET**2)

    def play_round(q: Vector, row: tuple[Int[Array, " robots"], Pairs, Each, Each]) -> tuple[Vector, Each]:
        partner, (offset, least), stiffness, push = row
        shortfall = least - offset.dot(q.minus(of_partner(q, partner)))
        # XLA copies cheap arithmetic into each of its users, which halves the speed here. Newer releases stop at an
        # optimisation barrier; older ones stop only at a division, so `stiffness` is not inverted beforehand.
        new_push = optimization_barrier(jnp.maximum(push + shortfall / stiffness, 0))
        return optimization_barrier(q.along(offset, new_push - push)), new_push

    def sweep(_: int, carry: tuple[Vector, Duals]) -> tuple[Vector, Duals]:
        q, duals = carry
        rows = (schedule, pairs, stiffness, duals.pairs)
        q, pair_pushes = jax.lax.scan(play_round, q, rows, unroll=len(schedule) <= 3)
        slab_pushes = []
        for (normal, low, high), push in zip(slabs, duals.slabs, strict=True):
            free = normal.dot(q) - push
            slab_pushes.append(jnp.clip(free, low, high) - free)
            q = q.along(normal, slab_pushes[-1] - push)
        return q, Duals(pair_pushes, tuple(slab_pushes))

    duals = duals._replace(pairs=jnp.where(pairs.least > -jnp.inf, duals.pairs, 0))
    q = Vector(*(w + (duals.pairs * offset).sum(axis=0) for w, offset in zip(wanted, pairs.offset, strict=True)))
    for slab, push in zip(slabs, duals.slabs, strict=True):
        q = q.along(slab.normal, push)
    return jax.lax.fori_loop(0, sweeps, sweep, (q, duals))
