"""Warehouse's time steps a second: both kernels and the official simulator, taking turns in one run."""

import statistics
import time
from functools import cache
from importlib.metadata import version

import numpy as np
from common import kernels, official, official_testbed, report, save, simulator_folder, worker

ROUNDS, SECONDS = 21, 0.15


@cache
def stopwatch(kernel, barrier, robots, envs, sharded=True):
    import covey
    from covey.evaluation.stopwatch import Stopwatch

    return Stopwatch(
        covey.make("warehouse", robots=robots, world={"kernel": kernel, "barrier": barrier}), envs, sharded
    )


def covey_rate(*case):
    return stopwatch(*case).rate(SECONDS)


def official_rate(steps=3):
    """Random moves under the approach controller and its own barrier, at every tick. It has no task to compute."""
    from covey.tasks.lattices import FINE
    from covey.tasks.steering import MOVES

    rng = np.random.default_rng()
    poses = np.column_stack([rng.permutation(FINE)[:4], rng.uniform(-np.pi, np.pi, 4)])
    testbed = official_testbed(poses)
    barrier = official("utilities.barrier_certificates").create_uni_barrier_certificate_with_boundary()
    began = time.perf_counter()
    for tick in range(30 * steps):
        x = testbed.get_poses()
        if tick % 30 == 0:
            goals = np.clip(x[:2].T + 0.2 * MOVES[rng.integers(5, size=4)], (-1.5, -0.9), (1.5, 0.9)) @ (1, 1j)
        error = (goals - x[0] - 1j * x[1]) * np.exp(-1j * x[2])
        testbed.set_velocities(np.arange(4), barrier(np.array([0.8 * error.real, 3 * error.imag]), x))
        testbed.step()
    return steps / (time.perf_counter() - began)


def compare(entries, **case):
    """Median rates, and the median over rounds of the first entry's rate divided by each other's."""
    rounds = [{name: pool.submit(*call).result() for name, (pool, *call) in entries.items()} for _ in range(ROUNDS)]
    first, *others = entries
    rates = {name: statistics.median(r[name] for r in rounds) for name in entries}
    ratios = {f"{first}/{name}": statistics.median(r[first] / r[name] for r in rounds) for name in others}
    return report(**case, **rates, **ratios)


if __name__ == "__main__":
    simulator_folder()
    rows = []
    with worker(cores=1) as one, worker(cores=2) as two:
        for case in [("robust", 4, 256), ("standard", 4, 256), ("robust", 20, 256), ("robust", 4, 1)]:
            entries = {kernel: (one, covey_rate, kernel, *case) for kernel in kernels()}
            if case[1:] == (4, 256):
                entries["official"] = (one, official_rate)
            rows.append(compare(entries, **dict(zip(("barrier", "robots", "envs"), case, strict=True))))
        for envs in (256, 4096):
            call = (covey_rate, kernels()[0], "robust", 4, envs)
            for sharded in (True, False):
                entries = {"two_cores": (two, *call, sharded), "one_core": (one, *call)}
                rows.append(compare(entries, robots=4, envs=envs, sharded=sharded))
    save(f"speed-jax-{version('jax')}", rows)
