"""The recipe that a user's task gets: built-in tasks are trained under other names, with no settings.

Usage: untuned.py [SEED...]. Each core trains one task at a time.
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

from common import report, save

CHOSEN_ON = ["rware", "warehouse", "material-transport", "navigation", "discovery", "arctic-transport-v2"]
TESTED_ON = [
    *("arctic-transport", "foraging", "predator-prey", "predator-prey-v2", "rware-v2", "warehouse-v2"),
    *("doorway", "formation", "coverage"),
]


def train(task, seeds):
    import covey
    from covey.tasks import TASKS

    @dataclass(frozen=True, kw_only=True)
    class Renamed(TASKS[task]):
        name = f"my-{task}"

    idle, shipped = (covey.evaluate(task, actor=x).metrics[Renamed.headline].mean for x in ("idle", None))
    rows = []
    for seed in seeds:
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch("covey.api.train._try", return_value=None),
        ):  # no script
            run = covey.train(Renamed, seed=seed, out=Path(scratch, "run"), progress=(log := []).append)
        score = run.evaluation.metrics[Renamed.headline].mean
        figures = {"score": score, "idle": idle, "shipped": shipped, "share": (score - idle) / (shipped - idle)}
        rows.append(report(task=task, held_out=task in TESTED_ON, seed=seed, **figures, seconds=log[-1].seconds))
    return rows


def take_a_core(free):
    os.sched_setaffinity(0, [free.get()])


if __name__ == "__main__":
    seeds, context, cores = [int(x) for x in sys.argv[1:]] or [0, 1, 2], get_context("spawn"), os.sched_getaffinity(0)
    free = context.Queue()
    for core in cores:
        free.put(core)
    with ProcessPoolExecutor(len(cores), context, take_a_core, (free,)) as pool:
        tasks = CHOSEN_ON + TESTED_ON
        save("untuned", [row for rows in pool.map(train, tasks, [seeds] * len(tasks)) for row in rows])
