"""Training steps a second and peak memory on every core, beside those of the checkout of Covey that BASELINE names.

The two processes take turns every few updates, so that a change in the machine's speed meets both alike.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from common import report, save, versions

BATCH = {"algo.envs": 64, "algo.rollout": 36, "algo.optimiser": "adam", "algo.learning_rate": 3e-3}
RNN = {"net.name": "rnn", "net.width": 32, "net.depth": 1, "net.head_depth": 1}
PPO = BATCH | {"algo.name": "ippo", "algo.envs": 128, "algo.rollout": 71, "algo.epochs": 1, "algo.minibatches": 8}
CASES = {
    "ippo-rnn": ("warehouse", RNN | PPO),
    "ippo-rnn, Muon": ("warehouse", RNN | PPO | {"net.head_depth": 0, "algo.optimiser": "muon"}),
    "ippo-cash": ("warehouse", RNN | PPO | {"net.name": "cash", "net.head_depth": 0, "task.visibility": "own"}),
    "ippo-graph": ("crowd", {}),
    "qmix-rnn": ("warehouse", RNN | BATCH | {"algo.name": "qmix"}),
}
UPDATES, ROUNDS = 3, 25


def serve(task, settings):
    """Train a few updates for each line of input, and print their rate and the peak memory."""
    import covey

    def progress(update):
        log.append((update.steps, time.perf_counter()))
        if len(log) > UPDATES:
            steps, seconds = np.subtract(log[-1], log[0])
            print(steps / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)
            if not sys.stdin.readline():
                sys.exit()
            log[:] = [(update.steps, time.perf_counter())]

    log = []
    with tempfile.TemporaryDirectory() as scratch:
        covey.train(task, settings=settings | {"run.steps": 10**9}, out=Path(scratch, "run"), progress=progress)


def turn(process):
    print(file=process.stdin, flush=True)
    return json.loads(f"[{process.stdout.readline().replace(' ', ',')}]")


def compare(case):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        both = [
            stack.enter_context(subprocess.Popen([sys.executable, __file__, case], env=os.environ | x, **pipes))
            for x in versions().values()
        ]
        assert all(process.stdout.readline() for process in both)
        (rates, baseline), (mb, baseline_mb) = np.transpose([[turn(x) for x in both] for _ in range(ROUNDS)])
    figures = {"steps_per_s": np.median(rates), "ratio": np.median(rates / baseline)}
    return report(case=case, **figures, mb=mb[-1], baseline_mb=baseline_mb[-1])


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(*CASES[sys.argv[1]])
    save("training-speed", list(map(compare, CASES)))
