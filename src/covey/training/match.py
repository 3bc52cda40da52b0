"""Training a match. Each side that learns has its own environments, in which it plays against the other sides' pools.

A fixed side's pool is its one actor, and a cooperative task has no pools. In self-play, a pool has an entry for each
equal stretch of training, which is at least one update. Each update overwrites the entries from the current stretch's
on, so those hold the newest weights, and the others the weights at the end of their stretch.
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
from covey.env.side import prefixed
from covey.training import update as learner
from covey.training.update import Keys, LearnerState


class TrainState(NamedTuple):
    """The fields of `LearnerState` by side, and the pools. The names of its arrays are the keys of a checkpoint."""

    params: Any
    opt_state: Any
    context: Any
    runner: Any
    keys: Any
    replay: Any
    pools: Any

    @classmethod
    def of(cls, learners: dict[str, LearnerState], pools: dict[str, Actor]) -> "TrainState":
        fields = {name: {side: getattr(x, name) for side, x in learners.items()} for name in LearnerState._fields}
        return cls(**fields, pools=pools)

    def learner(self, side: str) -> LearnerState:
        return LearnerState(*(getattr(self, name)[side] for name in LearnerState._fields))


def first_pools(params: dict[str, Params], fixed: Mapping[str, Actor], size: int) -> dict[str, Actor]:
    def repeated(actor: Actor, count: int) -> Actor:
        return jax.tree.map(lambda weights: np.stack([weights] * count), actor)

    # A lone learner meets nobody's earlier weights.
    pools = {side: repeated(own.policy, size) for side, own in params.items() if len(params) > 1}
    return pools | {side: repeated(actor, 1) for side, actor in fixed.items()}


def start(algo: Algorithm, keys: Keys, params: dict[str, Params], pools: dict[str, Actor]) -> TrainState:
    states = {}
    for index, (side, own) in enumerate(params.items()):
        own_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, index) if side else keys
        states[side] = learner.start(algo, own_keys, own, _opponents(pools, params, side, 0))
    return TrainState.of(states, pools)


def update(algo: Algorithm, state: TrainState, remaining: Scalar) -> tuple[TrainState, EpisodeStats, Diagnostics]:
    """One update of every learning side. The statistics are of all their episodes together."""
    sides, pools = list(state.params), dict(state.pools)
    done = state.context[sides[0]].updates
    size = len(jax.tree.leaves(pools[sides[0]])[0]) if len(sides) > 1 else 1
    stretch = ((1 - remaining) * size + 1e-4).astype(jnp.int32)  # rounding must not put off a stretch
    newest = jnp.minimum(jnp.minimum(stretch, size - 1), done)
    states, stats, diagnostics = {}, [], {}
    for side in sides:
        opponents = _opponents(pools, sides, side, newest)
        states[side], own_stats, logged = learner.update(algo, state.learner(side), remaining, opponents)
        stats.append(own_stats)
        diagnostics |= {prefixed(side, "_", name): value for name, value in logged.items()}
    warm_up = algo.warm_up if isinstance(algo, ReplayQLearning) else 0  # its weights are still untrained
    overwritten = (jnp.arange(size) >= newest) | (done < warm_up)
    overwrite = partial(jax.vmap(jnp.where, (0, None, 0)), overwritten)
    pools |= {side: jax.tree.map(overwrite, states[side].params.policy, pools[side]) for side in sides if side in pools}
    return TrainState.of(states, pools), jax.tree.map(lambda *each: sum(each), *stats), diagnostics


def _opponents(pools: dict[str, Actor], learning: Collection[str], side: str, newest: Int[ArrayLike, ""]) -> Opponents:
    fixed = {other: entry(pool, 0) for other, pool in pools.items() if other not in learning}
    return Opponents(fixed, {other: pools[other] for other in learning if other != side}, newest)
