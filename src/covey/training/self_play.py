"""Training by side. Each learning side has a learner and environments of its own, in which it meets the others' pools.

A pool has an entry for each equal stretch of training, which is at least one update. Each update overwrites the entries
from the current stretch's on, so those hold the newest weights, and the others the weights at the end of their stretch.
"""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Int

from covey.actors.actor import Actor
from covey.algorithms.algorithm import Algorithm, Diagnostics, Params, Scalar
from covey.algorithms.opponents import Opponents, entry
from covey.algorithms.qlearning import ReplayQLearning
from covey.algorithms.rollout import EpisodeStats
from covey.training import update as learner
from covey.training.update import Keys, TrainState


class SideParams(NamedTuple):
    learning: dict[str, Params]
    pools: dict[str, Actor]

    @classmethod
    def of(cls, learning: dict[str, Params], fixed: Mapping[str, Actor], pool: int) -> "SideParams":
        def repeated(actor: Actor, count: int) -> Actor:
            return jax.tree.map(lambda weights: np.stack([weights] * count), actor)

        # A lone learner meets nobody's earlier weights.
        pools = {side: repeated(params.policy, pool) for side, params in learning.items() if len(learning) > 1}
        return cls(learning, pools | {side: repeated(actor, 1) for side, actor in fixed.items()})


def start(algo: Algorithm, keys: Keys, params: SideParams) -> TrainState:
    states = {}
    for index, (side, own) in enumerate(params.learning.items()):
        own_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, index)
        states[side] = learner.start(algo, own_keys, own, _opponents(params.pools, params.learning, side, 0))
    return _merged(states, params.pools)


def update(algo: Algorithm, state: TrainState, remaining: Scalar) -> tuple[TrainState, EpisodeStats, Diagnostics]:
    """One update of every learning side. The statistics are of all their episodes together."""
    sides: list[Any] = list(state.params)
    pools, done = dict(state.pools), _of(state, sides[0]).context.updates
    size = len(jax.tree.leaves(pools[sides[0]])[0]) if len(sides) > 1 else 1
    stretch = ((1 - remaining) * size + 1e-4).astype(jnp.int32)  # rounding must not put off a stretch
    newest = jnp.minimum(jnp.minimum(stretch, size - 1), done)
    states, stats, diagnostics = {}, [], {}
    for side in sides:
        opponents = _opponents(pools, sides, side, newest)
        states[side], own_stats, logged = learner.update(algo, _of(state, side), remaining, opponents)
        stats.append(own_stats)
        diagnostics |= {f"{side}_{name}": value for name, value in logged.items()}
    warm_up = algo.warm_up if isinstance(algo, ReplayQLearning) else 0  # its weights are still untrained
    overwritten = (jnp.arange(size) >= newest) | (done < warm_up)
    overwrite = partial(jax.vmap(jnp.where, (0, None, 0)), overwritten)
    pools |= {side: jax.tree.map(overwrite, states[side].params.policy, pools[side]) for side in sides if side in pools}
    return _merged(states, pools), jax.tree.map(lambda *each: sum(each), *stats), diagnostics


def _opponents(pools: dict[str, Actor], learning: Collection[str], side: str, newest: Int[ArrayLike, ""]) -> Opponents:
    fixed = {other: entry(pool, 0) for other, pool in pools.items() if other not in learning}
    return Opponents(fixed, {other: pools[other] for other in learning if other != side}, newest)


def _of(state: TrainState, side: str) -> TrainState:
    return TrainState(*(by_side[side] for by_side in state[:-1]))  # pyright: ignore


def _merged(states: dict[str, TrainState], pools: dict[str, Actor]) -> TrainState:
    fields = zip(*(state[:-1] for state in states.values()), strict=True)
    return TrainState(*(dict(zip(states, field, strict=True)) for field in fields), pools)  # pyright: ignore
