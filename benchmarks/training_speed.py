"""Training beside another checkout of Covey, such as a worktree of a release, which the first argument names.

`rates` has the steps a second and peak memory on every core, where both get the same network, batch and epochs.
`recipes` has the time that each one's default recipes take on one core. The two take turns. Name a part to run only it.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import report, save, use_cores

RNN = {"net.name": "rnn", "net.width": 32, "net.depth": 1, "net.head_depth": 1}
PPO = {"algo.name": "ippo", "algo.envs": 128, "algo.rollout": 71, "algo.minibatches": 8, "algo.imitation_weight": 0}
PPO |= {"algo.optimiser": "adam", "algo.learning_rate": 5e-3}
CASES = {
    "ippo-rnn": RNN | PPO,
    "pqn-rnn": RNN | {"algo.name": "pqn"},
    "qmix-rnn": RNN | {"algo.name": "qmix"},
    "ippo-cash": RNN | PPO | {"net.name": "cash", "net.head_depth": 0, "task.visibility": "own"},
}
SECONDS, ROUNDS = 3, 3
OWN = Path(__file__).parents[1]


def measure(task, settings):
    """In a process of its own, which imports whichever Covey is on its path."""
    import covey

    log = []

    def progress(update):
        log.append(update)
        if len(log) > 4 and (update.seconds - log[3].seconds > SECONDS or update.steps == update.total):
            raise StopIteration

    with tempfile.TemporaryDirectory() as scratch, suppress(StopIteration):
        covey.train(task, settings=settings, out=Path(scratch, "run"), progress=progress)
    return {
        "steps_per_s": (log[-1].steps - log[3].steps) / (log[-1].seconds - log[3].seconds),
        "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "first_update_s": log[0].seconds,
        "steps": log[0].total,
    }


def run(checkout, programs, *case):
    variables = os.environ | {"PYTHONPATH": str(checkout / "src"), "JAX_COMPILATION_CACHE_DIR": programs}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--case", json.dumps(case)], env=variables))


def rates(case, other, programs):
    settings = CASES[case] | {"run.steps": 10**9}
    rounds = [[run(checkout, programs, "warehouse", settings) for checkout in (OWN, other)] for _ in range(ROUNDS)]
    speeds = np.array([[side["steps_per_s"] for side in sides] for sides in rounds])
    rate, other_rate = np.median(speeds, axis=0)
    mb, other_mb = (side["mb"] for side in rounds[0])  # the first round compiles, as a user's first run does
    ratio = np.median(speeds[:, 0] / speeds[:, 1])
    return report(case=case, ratio=ratio, steps_per_s=rate, other_steps_per_s=other_rate, mb=mb, other_mb=other_mb)


def recipe(task, other, programs):
    """Each time is projected: the wait for the first update, and then the recipe's steps at the measured rate."""
    own, theirs = (run(checkout, programs, task, {}) for checkout in (OWN, other))
    seconds, other_seconds = (x["first_update_s"] + x["steps"] / x["steps_per_s"] for x in (own, theirs))
    return report(task=task, steps=own["steps"], other_steps=theirs["steps"], s=seconds, other_s=other_seconds)


if __name__ == "__main__":
    if sys.argv[1] == "--case":
        print(json.dumps(measure(*json.loads(sys.argv[2]))))
        sys.exit()
    from covey.evaluation import published

    other, parts = Path(sys.argv[1]).resolve(), sys.argv[2:] or ["rates", "recipes"]
    with tempfile.TemporaryDirectory() as programs:
        if "rates" in parts:
            save("training-speed", [rates(case, other, programs) for case in CASES])
        if "recipes" in parts:
            use_cores(1)
            save("recipe-times", [recipe(task, other, programs) for task in published.SCORES])
