"""Each task's recipe on three seeds, through the command line, one run at a time and with nothing compiled before.

With --ship, the run of seed 0 becomes the task's shipped policy.
"""

import csv
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import covey_command, report, save

from covey.runs import folder
from covey.tasks import TASKS


def trial(task, seed):
    with tempfile.TemporaryDirectory() as scratch:
        run, began = Path(scratch, "run"), time.perf_counter()
        covey_command("train", task, "--seed", seed, "--out", run, env=os.environ | {"COVEY_CACHE": scratch})
        seconds = time.perf_counter() - began
        evaluation = json.loads((run / folder.EVALUATION).read_text())
        first, *_, last = csv.DictReader((run / folder.METRICS).read_text().splitlines())
        if seed == 0 and "--ship" in sys.argv:
            (folder.SHIPPED / task).mkdir(parents=True, exist_ok=True)
            for name in (folder.MANIFEST, folder.SETTINGS, folder.WEIGHTS, folder.EVALUATION):
                shutil.copy(run / name, folder.SHIPPED / task)
    return report(
        task=task,
        seed=seed,
        score=evaluation["metrics"][TASKS[task].headline]["mean"],
        episode_return=evaluation["return"]["mean"],
        **evaluation["violations"],
        guard_rate=evaluation["guard_rate"],
        steps=int(last["steps"]),
        steps_per_s=(int(last["steps"]) - int(first["steps"])) / (float(last["seconds"]) - float(first["seconds"])),
        command_s=seconds,
    )


if __name__ == "__main__":
    rows = [trial(task, seed) for task in TASKS for seed in range(3)]
    save("scores", rows)
    for task in TASKS:
        for figure in ("score", "episode_return"):
            values = [row[figure] for row in rows if row["task"] == task]
            print(
                f"{task} {figure}: {statistics.mean(values):.3f} ± {statistics.stdev(values) / len(values) ** 0.5:.3f}"
            )
