"""`covey train warehouse` on every core and from an empty cache, in turn with the checkout that BASELINE names."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report, save, versions

from covey.runs import folder

PUBLISHED, SMOOTHING = 1.7, 10  # the best published deliveries, and a number of updates


def train(variables, seed, run, *more):
    """The seconds from starting the command to each of its progress lines, and to its end."""
    command = [sys.executable, "-m", "covey", "train", "warehouse", "--seed", str(seed), "--out", run, *more]
    began = time.perf_counter()
    environment = os.environ | variables | {"COVEY_CACHE": str(run.parent)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        times = [time.perf_counter() - began for line in process.stderr if b"% " in line or b"Trained" in line]
    assert process.returncode == 0 and (run / "experiment.py").exists()
    return [*times, time.perf_counter() - began]


def trial(version, seed):
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        first_update, *_, trained, ended = train(versions()[version], seed, run)
        again = train(versions()[version], seed, Path(scratch, "again"), "--steps", "1")[0] if not seed else None
        evaluation = json.loads((run / folder.EVALUATION).read_text())
        log = np.genfromtxt(run / folder.METRICS, delimiter=",", names=True)
    passed = np.flatnonzero(np.convolve(log["deliveries"], np.ones(SMOOTHING) / SMOOTHING, "valid") >= PUBLISHED)[0]
    return report(
        version=version,
        seed=seed,
        score=evaluation["metrics"]["deliveries"]["mean"],
        first_update_s=first_update,
        first_update_again_s=again,
        passed_published_s=first_update + log["seconds"][passed + SMOOTHING - 1] - log["seconds"][0],
        trained_s=trained,
        command_s=ended,
    )


if __name__ == "__main__":
    save("command", [trial(version, seed) for seed in range(3) for version in versions()])
