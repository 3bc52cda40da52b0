"""The script of each shipped policy for JaxRobotarium's tasks on the official simulator, start-up included, and in
Covey from the poses that the start-up reached.

TESTBED_PYTHON may name an interpreter with the testbed's packages (Python 3.10, numpy 2.2) to run the scripts with.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
from common import report, save, simulator_folder

import covey
from covey.deploy.dry_run import dry_run
from covey.deploy.script import Program, write_script
from covey.evaluation import published
from covey.evaluation.episodes import finish

PYTHON = os.environ.get("TESTBED_PYTHON", sys.executable)
VERSIONS = "import platform, numpy; print(f'Python {platform.python_version()}, numpy {numpy.__version__}', end='')"


def trial(policy, seed):
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "experiment.py")).write_text(write_script(policy, seed), encoding="utf-8")
        result = dry_run(script, simulator_folder(), PYTHON)
    (first,) = Program(policy, seed).begin(jnp.asarray(result.trajectory[0]))
    own = jax.jit(finish)(policy, first)
    return report(
        task=policy.env.task.name,
        robots=policy.env.robots,
        seed=seed,
        on=subprocess.check_output([PYTHON, "-c", VERSIONS], text=True),
        verdict=result.verdict.partition(" in your")[0],
        **result.figures,
        covey_score=float(own.step.metrics[policy.env.task.headline]),
        covey_return=float(own.episode_return),
    )


if __name__ == "__main__":
    rows = [trial(covey.load(task), seed) for task in published.SCORES for seed in range(5)]
    rows.append(trial(covey.load("navigation").on(covey.make("navigation", robots=20)), 0))
    worn = covey.make("material-transport-cash", robots=12, wear="drain")
    rows.append(trial(covey.load("material-transport-cash").on(worn), 0))
    save("deployment", rows)
