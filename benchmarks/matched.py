"""Covey's IPPO and JaxMARL's on the same simulator, network and hyperparameters. It draws docs/media/matched.png.

The two take turns, as in peers.py. JaxMARL needs these variables:

JAXMARL         a checkout of FLAIROx/JaxMARL (c793d09)
JAXMARL_PYTHON  an interpreter with Covey, distrax, Hydra and JaxMARL's dependencies
"""

import json
import sys
from itertools import product

import numpy as np
from common import RESULTS, report, save
from matplotlib.figure import Figure
from peers import Trainer, column, is_set, smoothed, timing, train

import covey

# With raw observations and no aid to exploration, IPPO learns these within the budget.
TASKS = {"navigation": ("Navigation", "success rate"), "rware": ("RWARE", "deliveries")}
SEEDS, POINTS, TIME_LIMIT = range(3), 40, 600
COLOURS = {"Covey": "#0072b2", "JaxMARL": "#b06f00"}
PICTURE = RESULTS.parents[1] / "docs" / "media" / "matched.png"

MATCHED = [  # Covey's key, JaxMARL's, and the value
    ("net.width", "HIDDEN_SIZE", 32),
    ("algo.envs", "NUM_ENVS", 128),
    ("algo.epochs", "UPDATE_EPOCHS", 1),
    ("algo.minibatches", "NUM_MINIBATCHES", 8),
    ("algo.learning_rate", "LR", 0.005),
    ("algo.gamma", "GAMMA", 0.98),
    ("algo.gae_lambda", "GAE_LAMBDA", 0.9),
    ("algo.clip", "CLIP_EPS", 0.2),
    ("algo.entropy_weight", "ENT_COEF", 0.02),
    ("algo.value_weight", "VF_COEF", 0.5),
    ("algo.max_grad_norm", "MAX_GRAD_NORM", 0.5),
    ("run.steps", "TOTAL_TIMESTEPS", 128 * 101 * 300),
]
LIKE_JAXMARL = {  # JaxMARL has no settings for these, so Covey follows it.
    "net.name": "rnn",
    "net.features": "raw",
    "net.head_depth": 1,
    "algo.optimiser": "adam",
    "algo.roaming_bonus": 0.0,
    "algo.relative_bonus": 0.0,
    "algo.imitation_weight": 0.0,
    "algo.final_entropy": 1.0,
    "algo.clip_value": True,
    "algo.scale_returns": False,
    "algo.time_limit": "ending",
    "run.training_horizon": 0,
}


def pair(task, seed):
    matched = [*MATCHED, ("algo.rollout", "NUM_STEPS", covey.make(task).horizon), ("run.seed", "SEED", seed)]
    ours, theirs = {key: value for key, _, value in matched}, {key: value for _, key, value in matched}
    return [
        Trainer("Covey", "covey_ippo", task, ours | LIKE_JAXMARL),
        Trainer("JaxMARL", "jaxmarl_ippo", task, theirs, "JAXMARL_PYTHON", ("JAXMARL",)),
    ]


def measure(trainer, seed):
    facts, updates = train(trainer, TIME_LIMIT)
    seconds, recent = column(updates, "seconds"), smoothed(column(updates, "score"))
    kept = np.linspace(0, len(updates) - 1, POINTS).round().astype(int)
    row = report(
        **timing(trainer, updates), seed=seed, score=recent[-1], versions=facts["versions"], commits=facts["commits"]
    )
    return row | {"curve": [[round(seconds[index], 1), round(recent[index], 3)] for index in kept]}


def plot():
    rows = json.loads((RESULTS / "matched.json").read_text())["rows"]
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, (task, (title, metric)) in zip(figure.subplots(1, len(TASKS)), TASKS.items(), strict=True):
        for row in (row for row in rows if row["task"] == task):
            label = row["trainer"] if row["seed"] == SEEDS[0] else None
            curve = zip(*row["curve"], strict=True)
            axes.plot(*curve, color=COLOURS[row["trainer"]], label=label, marker="o", markersize=4, markevery=[-1])
        axes.set(title=title, xlabel="seconds, with compilation", ylabel=f"{metric} in training", xlim=0, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.suptitle("IPPO on one CPU core, with the same simulator, network, hyperparameters and steps", fontsize=11)
    figure.savefig(PICTURE, dpi=150)


if __name__ == "__main__":
    if "--plot" not in sys.argv:
        runs = [(trainer, seed) for task, seed in product(TASKS, SEEDS) for trainer in pair(task, seed)]
        if not all(is_set(trainer) for trainer, _ in runs):
            sys.exit(1)
        save("matched", [measure(trainer, seed) for trainer, seed in runs])
    plot()
