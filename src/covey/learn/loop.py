"""The training loop."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from covey.env import Env
from covey.learn.ppo import PPO, Agent, Diagnostics, Learner
from covey.learn.rollout import Tally
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy

TRAINING_STREAM = 0  # evaluation draws from another, so it never meets a training episode's key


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
    rng = np.random.default_rng(seed)
    learner = _start(algo, algo.equip(rng, Policy.create(rng, env, net)), seed)
    for done in range(updates):
        learner, *news = _update(algo, learner, np.float32(1 - done / updates))
        (episodes, sums), diagnostics = jax.tree.map(np.ndarray.item, jax.device_get(news))
        progress = Progress(
            steps=(done + 1) * algo.decisions_per_update,
            total=updates * algo.decisions_per_update,
            seconds=time.perf_counter() - began,
            episodes=episodes,
            scores={name: total / episodes for name, total in sums.items() if episodes},
            diagnostics=diagnostics,
        )
        report(progress)
    return learner.agent.policy


@partial(jax.jit, static_argnums=0)
def _start(algo: PPO, agent: Agent, seed: int) -> Learner:
    return algo.start(jax.random.fold_in(jax.random.key(seed), TRAINING_STREAM), agent)


@partial(jax.jit, static_argnums=0)
def _update(algo: PPO, learner: Learner, remaining: Float[Array, ""]) -> tuple[Learner, Tally, Diagnostics]:
    return algo.update(learner, remaining)
