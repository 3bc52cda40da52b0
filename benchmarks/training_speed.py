"""Training's steps a second and peak memory on every core, beside those of another checkout of Covey.

Name that checkout, such as a worktree of a release. Both get the same network, batch and epochs, and take turns.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import report, save

RNN = {"net.name": "rnn", "net.width": 32, "net.depth": 1, "net.head_depth": 1}
PPO = {"algo.name": "ippo", "algo.envs": 128, "algo.rollout": 71, "algo.minibatches": 8, "algo.imitation_weight": 0}
CASES = {
    "ippo-rnn": RNN | PPO,
    "pqn-rnn": RNN | {"algo.name": "pqn"},
    "qmix-rnn": RNN | {"algo.name": "qmix"},
    "ippo-cash": RNN | PPO | {"net.name": "cash", "net.head_depth": 0, "task.visibility": "own"},
}
SECONDS, ROUNDS = 2, 3


def measure(case):
    """In a process of its own, which imports whichever Covey is on its path."""
    import covey

    times = []

    def progress(update):
        times.append((time.perf_counter(), update.steps))
        if len(times) > 4 and times[-1][0] - times[3][0] > SECONDS:
            raise StopIteration

    with tempfile.TemporaryDirectory() as scratch, suppress(StopIteration):
        covey.train("warehouse", settings=CASES[case], steps=1e9, out=Path(scratch, "run"), progress=progress)
    seconds, steps = np.subtract(times[-1], times[3])
    print(json.dumps([steps / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def compare(case, other, programs):
    def run(checkout):
        variables = os.environ | {"PYTHONPATH": str(checkout / "src"), "JAX_COMPILATION_CACHE_DIR": programs}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--case", case], env=variables))

    rounds = np.array([[run(Path(__file__).parents[1]), run(other)] for _ in range(ROUNDS)])
    (rate, _), (other_rate, _) = np.median(rounds, axis=0)
    memory, other_memory = rounds[0, :, 1]  # the first round compiles, as a user's first run does
    ratio = np.median(rounds[:, 0, 0] / rounds[:, 1, 0])
    return report(
        case=case, ratio=ratio, steps_per_s=rate, other_steps_per_s=other_rate, mb=memory, other_mb=other_memory
    )


if __name__ == "__main__":
    if sys.argv[1] == "--case":
        measure(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as programs:
            save("training-speed", [compare(case, Path(sys.argv[1]).resolve(), programs) for case in CASES])
