"""Where an update of IPPO's recipe goes in Warehouse: its parts timed in turn, on one core, for one shard."""

import ctypes
import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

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
from covey.native import build
from covey.nets.policy import Policy
from covey.training import loop
from covey.training.update import collect


def seconds(function, *arguments):
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began


def peak_flops():
    multiply_adds = build.load(Path(__file__).with_name("peak")).multiply_adds
    multiply_adds.restype, began = ctypes.c_double, time.perf_counter()
    return multiply_adds(10**6, ctypes.c_float(0.5), (ctypes.c_float * 16)()) / (time.perf_counter() - began)


def profile(kernel):
    settings = resolve(REGISTRY, "warehouse", None, {"world.kernel": kernel, "algo.envs": 128, "algo.minibatches": 8})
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
            peak_flops(),
        )
        for _ in range(40)
    ]
    simulating, playing, whole, peak = map(statistics.median, zip(*rounds, strict=True))
    # Each weight takes two operations in acting, two going forwards and four going back. The first layer's take two
    # fewer, because its inputs need no gradient.
    weights, first = sum(x.size for x in jax.tree.leaves(params)), params.policy.network.encoder.layers[0].weight.size
    flops = (8 * weights - 2 * first) * algo.envs * algo.rollout * settings.env.robots / whole
    return report(
        kernel=kernel,
        steps_per_s=algo.envs * algo.rollout / whole,
        simulator=simulating / whole,
        acting=(playing - simulating) / whole,
        learning=1 - playing / whole,
        gflops=flops / 1e9,
        peak_gflops=peak / 1e9,
        share_of_peak=flops / peak,
    )


if __name__ == "__main__":
    use_cores(1)
    save("training-profile", [profile(kernel) for kernel in kernels()])
