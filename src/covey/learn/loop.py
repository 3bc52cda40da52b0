"""The training loop."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from covey.env import Env
from covey.learn import shards
from covey.learn.ppo import PPO, Agent, Diagnostics, Learner
from covey.learn.rollout import Tally
from covey.learn.shards import SHARED, SPLIT
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy

TRAINING_STREAM = 0  # evaluation draws from another, so it never meets a training episode's key
PLACES = Learner(agent=SHARED, optimiser=SHARED, scale=SHARED, players=SPLIT, keys=SPLIT)  # pyright: ignore


class Progress(NamedTuple):
    """Reported after every update."""

    steps: int  # decisions so far, one for each environment whatever the size of its team
    total: int
    seconds: float  # since the start, compilation included
    episodes: int  # that ended in this update
    scores: dict[str, float]  # their mean return and metrics, exploring; empty if there were none
    diagnostics: dict[str, float]


def learn(env: Env, net: NetSettings, algo: PPO, seed: int, steps: int, report: Callable[[Progress], None]) -> Policy:
    """Train for `steps` decisions, rounded up to a whole number of updates."""
    began = time.perf_counter()
    updates = math.ceil(steps / algo.decisions_per_update)
    mesh = shards.mesh(algo.shards)
    rng = np.random.default_rng(seed)
    learner = _start(algo, mesh, algo.equip(rng, Policy.create(rng, env, net)), seed)
    for done in range(updates):
        learner, *news = _update(algo, mesh, learner, np.float32(1 - done / updates))
        (episodes, sums), diagnostics = jax.tree.map(np.ndarray.item, jax.device_get(news))
        progress = Progress(
            steps=(done + 1) * algo.decisions_per_update,
            total=updates * algo.decisions_per_update,
            seconds=time.perf_counter() - began,
            episodes=round(episodes),
            scores={name: total / episodes for name, total in sums.items() if episodes},
            diagnostics=diagnostics,
        )
        report(progress)
    return jax.device_put(jax.device_get(learner.agent.policy))  # off the mesh


@partial(jax.jit, static_argnums=(0, 1))
def _start(algo: PPO, mesh: Mesh, agent: Agent, seed: int) -> Learner:
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), TRAINING_STREAM), algo.shards)
    start = jax.shard_map(algo.start, mesh=mesh, in_specs=(SPLIT, SHARED), out_specs=PLACES, check_vma=False)
    return start(keys, agent)


@partial(jax.jit, static_argnums=(0, 1))
def _update(algo: PPO, mesh: Mesh, learner: Learner, remaining: Float[Array, ""]) -> tuple[Learner, Tally, Diagnostics]:
    out_specs = (PLACES, SHARED, SHARED)
    update = jax.shard_map(algo.update, mesh=mesh, in_specs=(PLACES, SHARED), out_specs=out_specs, check_vma=False)
    return update(learner, remaining)
