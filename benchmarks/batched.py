"""The batched environment's steps a second under random actions, beside `covey speed`'s, taking turns."""

import statistics
import time

import numpy as np
from common import report, save, worker

ROUNDS, STEPS = 15, 200


def measure(task, envs, cores):
    import covey
    from covey.evaluation.stopwatch import Stopwatch

    batch = covey.adapters.vector.make(task, envs)
    actions, stopwatch = (
        batch.env.action_space.sample(np.random.default_rng(0), STEPS, envs),
        Stopwatch(batch.env, envs),
    )

    def rate():
        began = time.perf_counter()
        for row in actions:
            batch.step(row)
        return STEPS * envs / (time.perf_counter() - began)

    batch.reset()
    rounds = [(rate(), stopwatch.rate(0.05)) for _ in range(ROUNDS + 1)][1:]  # the first compiles
    steps_per_s, share = (statistics.median(x) for x in ([x for x, _ in rounds], [x / y for x, y in rounds]))
    return report(task=task, envs=envs, cores=cores, steps_per_s=steps_per_s, share=share)


if __name__ == "__main__":
    cases = [("navigation", 256), ("warehouse", 256), ("warehouse", 2048), ("formation", 256), ("crowd", 256)]
    rows = []
    for cores in (1, 2):
        with worker(cores) as process:
            rows += [process.submit(measure, *case, cores).result() for case in cases]
    save("batched", rows)
