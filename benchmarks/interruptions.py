"""Runs that are killed and resumed against runs left alone, and runs on two hosts against runs on one."""

import csv
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import report, save

from covey.algorithms import ALGORITHMS
from covey.runs import checkpoints, folder

KILLS = 3
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "covey", *map(str, arguments)], **QUIET)


def outcome(run):
    rows = list(csv.DictReader((run / folder.METRICS).read_text().splitlines()))
    return (run / folder.WEIGHTS).read_bytes(), [row | {"seconds": None} for row in rows]


def killed(algo, scratch, rng):
    """Each kill comes up to 0.3 s after a new checkpoint. There is one at every update, so it may come in a write."""
    train = ["train", "warehouse", "--algo", algo, "--net", "rnn", "--steps", 1e6, "--set", "world.action_noise=0.1"]
    alone, run, stops = scratch / f"{algo}-alone", scratch / algo, []
    assert start(*train, "--out", alone).wait() == 0
    for kill in range(KILLS):
        saved = checkpoints.listed(run)
        process = start("resume", run) if kill else start(*train, "--set", "run.checkpoint_seconds=0", "--out", run)
        while checkpoints.listed(run) == saved:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
        stops.append(int(checkpoints.listed(run)[-1].stem))
    size = checkpoints.listed(run)[-1].stat().st_size
    assert start("resume", run).wait() == 0
    (weights, log), (left_weights, left_log) = outcome(run), outcome(alone)
    same = {"same_weights": weights == left_weights, "same_log": log == left_log}
    return report(algo=algo, updates=len(log), killed_after=stops, checkpoint_mb=size / 1e6, **same)


def on_hosts(hosts, seed, scratch):
    """The same cores either way: one process has both, or two have one each."""
    run, cores = scratch / f"{hosts}-{seed}", sorted(os.sched_getaffinity(0))[:2]
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--hosts", hosts]
    train = ["train", "foraging", "--seed", seed, "--out", run]
    processes = [start(*train, *([*meeting, "--host", host] if hosts > 1 else [])) for host in range(hosts)]
    for host, process in enumerate(processes):
        os.sched_setaffinity(process.pid, cores[host::hosts])
    assert not any([process.wait() for process in processes])
    scored = json.loads((run / folder.EVALUATION).read_text())
    first, *_, last = csv.DictReader((run / folder.METRICS).read_text().splitlines())
    steps, seconds = (float(last[name]) - float(first[name]) for name in ("steps", "seconds"))
    figures = {"foraged": scored["metrics"]["foraged"]["mean"], "episode_return": scored["return"]["mean"]}
    return report(hosts=hosts, seed=seed, **figures, steps_per_s=steps / seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if "hosts" not in sys.argv:
            save("resume", [killed(algo, Path(name), random.Random(algo)) for algo in ALGORITHMS])
        if "resume" not in sys.argv:
            save("hosts", [on_hosts(hosts, seed, Path(name)) for seed in range(3) for hosts in (1, 2)])
