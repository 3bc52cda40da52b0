"""Built-in tasks with the settings that each gets under another name, as a user's task would.

Most have no settings of their own, and then share their runs with `scores.py recipes`.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import tomli_w
from common import report, save

import covey
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.reporting.comparison import Result
from covey.tasks import TASKS

# The scores of the policies that Covey 0.2 shipped, which were trained with by-task.toml.
CHOSEN_ON = {
    "rware": 18.13,
    "warehouse": 3.83,
    "material-transport": 0.1485,
    "navigation": 0.982,
    "discovery": 5.834,
    "arctic-transport-v2": 0.72,
}
TESTED_ON = {
    "arctic-transport": 1.0,
    "foraging": 1.958,
    "predator-prey": 55.55,
    "predator-prey-v2": 2.738,
    "rware-v2": 14.23,
    "warehouse-v2": 152.0,
    "doorway": 0.4389,
    "formation": 4.39,
    "coverage": 0.4315,
}
TUNED = CHOSEN_ON | TESTED_ON


def case(task):
    @dataclass(frozen=True, kw_only=True)
    class Renamed(TASKS[task]):
        name = f"my-{task}"

    common, own = (resolve(REGISTRY, x).as_keys() for x in (Renamed, task))
    return {"when": {"task.name": task}} | {key: x for key, x in common.items() if x != own[key] and key != "task.name"}


def row(run):
    task = run.settings.task
    idle, tuned = covey.evaluate(task.name, actor="idle").metrics[task.headline].mean, TUNED[task.name]
    figures = {"score": run.score, "idle": idle, "tuned": tuned, "share": (run.score - idle) / (tuned - idle)}
    seed = run.settings.run.seed
    return report(task=task.name, held_out=task.name in TESTED_ON, seed=seed, **figures, seconds=run.seconds)


if __name__ == "__main__":
    keys = {"task.name": list(TUNED), "run.seed": [0, 1, 2], "run.eval_every": 0, "case": list(map(case, TUNED))}
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "untuned.toml")).write_text(tomli_w.dumps(keys))
        swept = covey.sweep(file, "runs/recipes")
    assert not swept.failed, swept.failed
    runs = [Result.read(REGISTRY, path) for path in swept.trained + swept.skipped]
    runs.sort(key=lambda run: (list(TUNED).index(run.settings.task.name), run.settings.run.seed))
    save("untuned", list(map(row, runs)))
