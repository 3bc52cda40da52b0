"""Where an update of the Warehouse recipe goes: its parts timed in turn, on one core, for one shard."""

import statistics
import time
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from common import kernels, report, save, use_cores

from covey import compiler
from covey.algorithms.algorithm import TrainContext
from covey.algorithms.returns import RunningMeanStd
from covey.algorithms.rollout import reset_envs
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.evaluation.stopwatch import Stopwatch
from covey.nets.policy import Policy
from covey.training import loop
from covey.training.update import collect


def seconds(function, *arguments):
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began


def profile(kernel):
    settings = resolve(REGISTRY, "warehouse", None, {"world.kernel": kernel})
    algo = replace(settings.algo, envs=settings.algo.envs // settings.algo.shards, shards=1)
    rng, key = np.random.default_rng(0), jax.random.key(0)
    params = algo.init(rng, Policy.create(rng, settings.env, settings.net))
    training = loop.Training(settings.env, settings.net, algo, {0: None}, 10**9)
    runner = reset_envs(params.policy, key, algo.envs)
    stopwatch, play = Stopwatch(settings.env, algo.envs), compiler.jit(partial(collect, algo))
    rounds = [
        (
            algo.envs * algo.rollout / stopwatch.rate(0),
            seconds(play, params, TrainContext(1.0, 0, RunningMeanStd.start()), runner, key),
            seconds(training.advance),
        )
        for _ in range(40)
    ]
    simulating, playing, whole = map(statistics.median, zip(*rounds, strict=True))
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    return report(
        kernel=kernel,
        steps_per_s=algo.envs * algo.rollout / whole,
        simulator=simulating / whole,
        acting=(playing - simulating) / whole,
        learning=1 - playing / whole,
        # Two operations a weight going forwards, and four going back.
        learning_gflops=6e-9 * weights * algo.envs * algo.rollout * settings.env.robots / (whole - playing),
    )


if __name__ == "__main__":
    use_cores(1)
    save("training-profile", [profile(kernel) for kernel in kernels()])
