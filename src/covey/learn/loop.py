"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from covey.env import Env
from covey.learn import shards
from covey.learn.algorithm import Agent, Algorithm, Diagnostics, Learner, Scalar
from covey.learn.rollout import Tally
from covey.learn.shards import SHARED, SPLIT, Tree
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy

TRAINING_STREAM = 0  # evaluation draws from another, so it never meets a training episode's key
PLACES = Learner(agent=SHARED, optimiser=SHARED, stage=SHARED, players=SPLIT, keys=SPLIT, replay=SPLIT)  # pyright: ignore


class Progress(NamedTuple):
    """Reported after every update."""

    steps: int  # decisions so far, one for each environment whatever the size of its team
    total: int
    seconds: float  # since the start, compilation included
    episodes: int  # that ended in this update
    scores: dict[str, float]  # their mean return and metrics, exploring; empty if there were none
    diagnostics: dict[str, float]


Report = Callable[[Progress], None]


def learn(env: Env, net: NetSettings, algo: Algorithm, seed: int, steps: int, report: Report) -> Policy:
    """Train for `steps` decisions, rounded up to a whole number of updates."""
    return learn_together(env, net, algo, {seed: report}, steps)[0]


def learn_together(
    env: Env, net: NetSettings, algo: Algorithm, reports: Mapping[int, Report], steps: int
) -> list[Policy]:
    """A policy for each seed in `reports`, trained side by side in one program."""
    began = time.perf_counter()
    updates = math.ceil(steps / algo.decisions_per_update)
    mesh = shards.mesh(algo.shards)
    rngs = [np.random.default_rng(seed) for seed in reports]
    agents = [algo.equip(rng, Policy.create(rng, env, net)) for rng in rngs]
    learners = _start(algo, mesh, jax.tree.map(lambda *each: np.stack(each), *agents), np.array(list(reports)))
    for done in range(updates):
        learners, *news = _update(algo, mesh, learners, np.float32(1 - done / updates))
        for report, ((episodes, sums), diagnostics) in zip(reports.values(), _unstack(news), strict=True):
            progress = Progress(
                steps=(done + 1) * algo.decisions_per_update,
                total=updates * algo.decisions_per_update,
                seconds=time.perf_counter() - began,
                episodes=round(episodes),
                scores={name: float(total) / float(episodes) for name, total in sums.items() if episodes},
                diagnostics={name: float(value) for name, value in diagnostics.items()},
            )
            report(progress)
    return jax.device_put(_unstack(learners.agent.policy))  # off the mesh


@partial(jax.jit, static_argnums=(0, 1))
def _start(algo: Algorithm, mesh: Mesh, agents: Agent, seeds: Int[Array, " seeds"]) -> Learner:
    start = jax.shard_map(algo.start, mesh=mesh, in_specs=(SPLIT, SHARED), out_specs=PLACES, check_vma=False)

    def one(agent: Agent, seed: Int[Array, ""]) -> Learner:
        return start(jax.random.split(jax.random.fold_in(jax.random.key(seed), TRAINING_STREAM), algo.shards), agent)

    return _each_seed(one, agents, seeds)


# The learners are donated, so that a replay buffer is written in place.
@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _update(algo: Algorithm, mesh: Mesh, learners: Learner, remaining: Scalar) -> tuple[Learner, Tally, Diagnostics]:
    out_specs = (PLACES, SHARED, SHARED)
    update = jax.shard_map(algo.update, mesh=mesh, in_specs=(PLACES, SHARED), out_specs=out_specs, check_vma=False)
    return _each_seed(lambda learner: update(learner, remaining), learners)


def _each_seed(function: Callable[..., Tree], *arguments: Any) -> Tree:
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    # Under vmap, the rollout would pay for a reset at every decision.
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))


def _unstack(tree: Tree) -> list[Tree]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [jax.tree.unflatten(structure, one) for one in zip(*leaves, strict=True)]
