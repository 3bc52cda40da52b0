"""Training's two programs, which run on every shard and for every seed: the start, and one update."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Lowered
from jaxtyping import Array, Int

from covey import compiler
from covey.algorithms.algorithm import Algorithm
from covey.sim.world import World
from covey.training import kernel, match, reproducible
from covey.training.match import TrainState
from covey.training.rewriting import traced_with
from covey.training.shards import SHARED, SPLIT

TRAINING_STREAM = 0  # evaluation draws from another, so it never meets a training episode's key
PLACES = TrainState(SHARED, SHARED, SHARED, runner=SPLIT, keys=SPLIT, replay=SPLIT, pools=SHARED)


@dataclass(frozen=True)
class Programs:
    algo: Algorithm
    world: World
    mesh: Mesh
    several_seeds: bool  # which then are the first axis of every array

    def start(self, params: Any, pools: Any, seeds: Int[np.ndarray, "*seeds"]) -> Lowered:
        """It maps these arguments to the first `TrainState`. It runs once, so it is not optimised."""
        sharded = self._sharded(match.start, (SPLIT, SHARED, SHARED), PLACES)

        def start(params: Any, pools: Any, seed: Int[Array, ""]) -> TrainState:
            key = jax.random.fold_in(jax.random.key(seed), TRAINING_STREAM)
            return sharded(jax.random.split(key, self.algo.shards), params, pools)

        return self._jit(start, 0, optimisation_level=0, out_shardings=self._shardings).lower(params, pools, seeds)

    def update(self, states: TrainState) -> Lowered:
        """It maps the states and the remaining share of training to the next states, statistics and diagnostics.

        The states are donated, so that a replay buffer is written in place.
        """
        update = self._sharded(match.update, (PLACES, SHARED), (PLACES, SHARED, SHARED))
        shardings = {"in_shardings": (self._shardings, None), "out_shardings": (self._shardings, None, None)}
        return self._jit(update, (0, None), donate_argnums=0, **shardings).lower(states, np.float32(1))

    @property
    def _shardings(self) -> TrainState:
        return TrainState(*(NamedSharding(self.mesh, PartitionSpec(*[None] * self.several_seeds, *x)) for x in PLACES))

    def _sharded(self, function: Callable, taken: Any, given: Any) -> Callable:
        function = partial(function, self.algo)
        return jax.shard_map(function, mesh=self.mesh, in_specs=taken, out_specs=given, check_vma=False)

    def _jit(self, function: Callable, seed_axes: Any, **options: Any) -> Any:
        def program(*arguments: Any) -> Any:
            for_all = jax.vmap(function, seed_axes) if self.several_seeds else function
            return traced_with(self._native, for_all, *arguments)[0]()

        return compiler.jit(program, on_cpu=reproducible.XLA_OPTIONS, **options)

    def _native(self, equation: Any) -> Callable | None:
        replacement = kernel.native_random(equation)
        return replacement if replacement and kernel.usable(self.world) else None
