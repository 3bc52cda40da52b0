"""Runs the sweeps in sweeps/ (or those named), keeping their runs in runs/, and records their scores.

With --ship, the recipes' runs of seed 0 become the shipped policies.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from common import RESULTS, report, save

import covey
from covey.api.process import REGISTRY
from covey.reporting import tables
from covey.reporting.comparison import Result, gather
from covey.runs import folder, writing
from covey.tasks import TASKS

SWEEPS = Path(__file__).with_name("sweeps")


def record(name):
    swept = covey.sweep(SWEEPS / f"{name}.toml")
    assert not swept.failed, swept.failed
    cells = gather([Result.read(REGISTRY, path) for path in swept.trained + swept.skipped])
    (RESULTS / f"{name}.csv").write_text(tables.as_csv(cells), encoding="utf-8")
    runs = [run for cell in cells for run in cell.results]
    rows = [
        report(
            run=run.path.name,
            score=run.score,
            episode_return=run.episode_return.mean,
            violations=run.violation_count,
            steps=run.steps,
            seconds=run.seconds,
            late_in_training=np.array_split(run.curve[:, 2], 5)[-1].mean() if len(run.curve) else None,
            **{name: trial.score for name, trial in run.trials.items()},
        )
        for run in runs
    ]
    save(name, rows)
    return cells


def ship(run, name=None):
    (home := folder.SHIPPED / (name or run.settings.task.name)).mkdir(exist_ok=True)
    for file in (folder.MANIFEST, folder.SETTINGS, folder.WEIGHTS, folder.EVALUATION):
        shutil.copy(run.path / file, home)
    writing.write_world_files(home, run.settings)


def expert(task):
    played = covey.evaluate(task, expert=True)
    score = played.metrics[TASKS[task].headline].mean
    return report(task=task, score=score, episode_return=played.episode_return.mean, **played.violations)


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--ship"] or ["recipes", "table", "ablation", "cash-recipes"]:
        cells = record(name)
        for cell in cells if name.endswith("recipes") and "--ship" in sys.argv else []:
            ship(cell.results[0])
        if name == "cash-bodies" and "--ship" in sys.argv:
            ship(next(x.results[0] for x in cells if x.results[0].settings.net.core == "cash"), "crowd-fleet")
        if name == "recipes":
            save("experts", [expert(cell.task.name) for cell in cells])
