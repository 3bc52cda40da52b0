"""Times Covey beside other trainers with their own settings, and draws docs/media/peers.png.

The trainers take turns on the same cores. Each runs unmodified in a fresh process, through its driver in
peer_trainers/, with empty caches of kernels and compiled programs. It stops at the end of its recipe or of its budget.
A step is one time step of one environment, whatever the size of its team. A peer whose variables are not all set is
skipped.

JAXROBOTARIUM          a checkout of GT-STAR-Lab/JaxRobotarium (2c162be), with its simulator, as for transfer.py
JAXROBOTARIUM_TRAINER  a checkout of GT-STAR-Lab/JaxMARL-Robotarium (0ba5154, on the branch qmix-train-runs)
JAXROBOTARIUM_PYTHON   an interpreter with JAX 0.5.0, jaxopt, distrax, Hydra and that fork's dependencies
BENCHMARL_PYTHON       an interpreter with BenchMARL and VMAS
PUFFERLIB_PYTHON       an interpreter with Covey and PufferLib 3.0, which needs none of its own environments
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import RESULTS, report, save
from matplotlib.figure import Figure
from peer_trainers import record

PUBLISHED = 1.7  # deliveries
SMOOTHING = 10  # updates
POINTS = 60
PICTURE = RESULTS.parents[1] / "docs" / "media" / "peers.png"

# Its default batch is for a GPU. Here it has the batch and width of Warehouse's recipe, and counts each robot's steps.
PUFFERLIB = {
    "device": "cpu",
    "envs": 128,
    "width": 32,
    "bptt_horizon": 71,
    "minibatch_size": 16 * 4 * 71,
    "total_timesteps": 4 * 4_500_000,
}


class Trainer(NamedTuple):
    name: str
    driver: str
    task: str
    settings: dict
    python: str | None = None  # the variable that names its interpreter
    checkouts: tuple[str, ...] = ()  # the variables that name its checkouts


TRAINERS = [
    Trainer("Covey", "covey_ippo", "warehouse", {}),
    Trainer(
        "JaxRobotarium",
        "jaxrobotarium_ippo",
        "warehouse",
        {},
        "JAXROBOTARIUM_PYTHON",
        ("JAXROBOTARIUM", "JAXROBOTARIUM_TRAINER"),
    ),
    Trainer("PufferLib", "pufferlib_ppo", "warehouse", PUFFERLIB, "PUFFERLIB_PYTHON"),
    Trainer("Covey", "covey_ippo", "navigation", {}),
    Trainer("BenchMARL", "benchmarl_ippo", "navigation", {"evaluation": False}, "BENCHMARL_PYTHON"),
]
# The picture has the trainers that share Covey's simulator, width and batch. Each label says what else the run had.
CURVES = {  # colour, title, conditions, and the label's place in seconds and deliveries
    "Covey": ("#0072b2", "Covey, tuned default recipe", "derived features and a roaming bonus", (78, 3.9)),
    "PufferLib": ("#007a59", "PufferLib, its own defaults", "raw observation", (100, 2.26)),
}


def train(trainer, budget):
    """The driver's account of the trainer, and each update with its seconds from the start of the process."""
    python = Path(os.environ[trainer.python] if trainer.python else sys.executable).absolute()
    driver = Path(__file__).absolute().with_name("peer_trainers") / f"{trainer.driver}.py"
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {name: str(Path(os.environ[name]).resolve()) for name in trainer.checkouts}
        environment |= {"COVEY_CACHE": scratch, "WANDB_MODE": "disabled"}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [python, driver, trainer.task, json.dumps(trainer.settings)]
        log, lines = Path(scratch, "log"), Path(scratch, record.FILE)
        lines.touch()
        began = time.time()
        with log.open("w") as file, suppress(subprocess.TimeoutExpired):
            ended = subprocess.run(command, cwd=scratch, env=environment, stdout=file, stderr=file, timeout=budget)
            if ended.returncode:
                raise RuntimeError(f"{trainer.name} failed:\n{log.read_text()[-4000:]}")
        facts, *updates = [json.loads(line) for line in lines.read_text().splitlines()] or [{}]
    return facts, [update | {"seconds": update["time"] - began} for update in updates]


def smoothed(scores):
    assert np.isfinite(scores).all(), "A rollout did not end with its episodes."
    return np.array([scores[max(0, end - SMOOTHING) : end].mean() for end in range(1, len(scores) + 1)])


def learning(seconds, steps, deliveries):
    """What to report of the training episodes' deliveries, and their curve. Each is a mean over the last updates."""
    recent = smoothed(deliveries)
    passed = next((index for index in range(SMOOTHING - 1, len(recent)) if recent[index] >= PUBLISHED), None)
    kept = np.unique(np.searchsorted(seconds, np.geomspace(seconds[0], seconds[-1], POINTS)).clip(max=len(seconds) - 1))
    return {
        "deliveries": recent[-1],
        "passed_published_s": None if passed is None else seconds[passed],
        "passed_published_steps": None if passed is None else int(steps[passed]),
    }, [[round(seconds[index], 2), round(recent[index], 3)] for index in kept]


def column(updates, key):
    return np.array([update[key] for update in updates], float)


def timing(trainer, updates):
    """The columns that every trainer's row has. A slow trainer may have made no update, or only one."""
    seconds, steps = column(updates, "seconds"), column(updates, "steps")
    return {
        "trainer": trainer.name,
        "task": trainer.task,
        "first_update_s": seconds[0] if updates else None,
        "last_update_s": seconds[-1] if updates else None,
        "updates": len(updates),
        "steps": int(steps[-1]) if updates else 0,
        "steps_per_s": (steps[-1] - steps[0]) / (seconds[-1] - seconds[0]) if len(updates) > 1 else None,
    }


def measure(trainer, budget):
    facts, updates = train(trainer, budget)
    row = timing(trainer, updates) | {"budget_s": budget}
    if trainer.task != "warehouse" or not updates:
        return report(**row, **facts)
    scores, curve = learning(*(column(updates, key) for key in ("seconds", "steps", "score")))
    return report(**row, **scores, **facts) | {"curve": curve}


def is_set(trainer):
    if missing := [name for name in (trainer.python, *trainer.checkouts) if name and not os.environ.get(name)]:
        print(f"{trainer.name} is skipped. Set {' and '.join(missing)} to time it.", flush=True)
    return not missing


def plot():
    rows = json.loads((RESULTS / "peers.json").read_text())["rows"]
    runs = {row["trainer"]: row for row in rows if "curve" in row}
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(PUBLISHED, color="#999999", linestyle="--", linewidth=1)
    axes.text(
        144, PUBLISHED - 0.07, f"JaxRobotarium's published best, {PUBLISHED}", color="#666666", ha="right", va="top"
    )
    for name in (name for name in CURVES if name in runs):
        colour, title, conditions, (x, y) = CURVES[name]
        conditions += f"\n{runs[name]['steps'] / 1e6:.1f} million steps"
        axes.plot(*zip(*runs[name]["curve"], strict=True), color=colour, linewidth=2, marker="o", markevery=[-1])
        axes.text(x, y, title, color=colour, fontweight="bold", va="bottom")
        axes.text(x, y - 0.02, conditions, color=colour, va="top")
    axes.set_title("PPO in Covey's Warehouse: one CPU core, one seed, the same network width and batch", fontsize=11)
    axes.set(xlabel="seconds from the start of the process, with compilation", xlim=(0, 145))
    axes.set(ylabel="deliveries in a training episode", ylim=(-0.1, 4.2))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=150)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--budget", type=float, default=140, help="seconds for each trainer in Warehouse")
    parser.add_argument("--rate-budget", type=float, default=90, help="seconds for each of the others")
    parser.add_argument("--plot", action="store_true", help="only draw the saved results")
    options = parser.parse_args()
    if not options.plot:
        chosen = list(filter(is_set, TRAINERS))
        save("peers", [measure(x, options.budget if x.task == "warehouse" else options.rate_budget) for x in chosen])
    plot()
