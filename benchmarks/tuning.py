"""What `covey tune` gains on a weakened default, beside a random search of the same ranges and minutes.

Each task is searched on one core. The random search stops no trial for its score.
Each search's `best.toml` is then trained on seeds that neither saw.
"""

import argparse
import math
import os
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
import tomli_w
from common import report, save

import covey
from covey.algorithms.ppo import PPO
from covey.api.process import REGISTRY
from covey.config.keys import assignments, dotted
from covey.config.validation import declared_range, options
from covey.evaluation.statistics import Estimate
from covey.reporting.comparison import Result

WEAK = {"algo.learning_rate": 6e-4, "algo.entropy_weight": 0.08}
RANGES = {key: declared_range(options(PPO)[key.removeprefix("algo.")]) for key in WEAK}
BUDGET = {"run.steps": 1_000_000}  # so that one core has time for a few dozen trials
FIRST_SEED = 100


def searched(task, fixed, minutes, out, random):
    only_random = mock.patch("covey.sweeps.space.RANDOM_TRIALS", math.inf) if random else nullcontext()
    no_median = mock.patch("covey.sweeps.search.MEDIAN_TRIALS", math.inf) if random else nullcontext()
    # Both searches begin with the same trials, so the second would otherwise find their programs compiled.
    with (
        only_random,
        no_median,
        mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(out.with_name(f"{out.name} cache"))),
    ):
        return covey.tune(task, minutes=minutes, out=out, algo="ippo", settings=fixed, ranges=RANGES)


def fresh_score(task, keys, seeds, home):
    """The searches share `home`, so that one that keeps the default does not train it again."""
    keys = keys | {"task.name": task, "run.eval_every": 0, "run.seed": list(range(FIRST_SEED, FIRST_SEED + seeds))}
    (file := home / "fresh.toml").write_text(tomli_w.dumps(keys))
    sweep = covey.sweep(file, home / "fresh")
    assert not sweep.failed, sweep.failed
    results = [Result.read(REGISTRY, path) for path in sweep.trained + sweep.skipped]
    return Estimate.over_seeds(np.array([x.metrics[x.settings.task.headline] for x in results]))


def measure(task, core, fixed, minutes, seeds):
    os.sched_setaffinity(0, [core])
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        default = fresh_score(task, fixed | {"algo.name": "ippo"}, seeds, home)
        rows.append(report(task=task, search="none", score=default.mean, sem=default.sem))
        for name in ("covey tune", "random"):
            tuning = searched(task, fixed, minutes, home / name, random=name == "random")
            best = dotted(tomllib.loads((tuning.path / "best.toml").read_text()))
            score, sem = fresh_score(task, best, seeds, home)
            figures = {"minutes": minutes, "trials": len(tuning.trials), "better": tuning.better}
            rows.append(report(task=task, search=name, score=score, sem=sem, **figures, settings=best))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["warehouse", "predator-prey"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], help="A fixed setting. With any, nothing is saved.")
    given = parser.parse_args()
    fixed = WEAK | BUDGET | assignments(given.set)
    job, cores = partial(measure, fixed=fixed, minutes=given.minutes, seeds=given.seeds), os.sched_getaffinity(0)
    with ProcessPoolExecutor(len(cores), get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [row for rows in pool.map(job, given.tasks, cycle(cores)) for row in rows]
    if not given.set:
        save("tuning", rows)
