"""Runs CASH's experiments, sets each claim of the thesis beside its interval, and draws docs/media/cash.png."""

import numpy as np
from common import RESULTS, report, save
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats
from scores import record

from covey.reporting import plots
from covey.tasks.shapes import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY

COLOURS = {
    "CASH": BLUE,
    "CASH without LayerNorm": SKY,
    "RNN-EXP of CASH's size": GREEN,
    "RNN-EXP": ORANGE,
    "RNN-IMP": RED,
    "INDV": PURPLE,
}
ALGORITHMS = {"qmix": "QMIX", "mappo": "MAPPO", "dagger": "DAgger"}
UNSEEN = "task.team=unseen"


def network(cell):
    net = cell.settings.net
    if net.name == "cash":
        return "CASH" if net.hyper_layer_norm else "CASH without LayerNorm"
    if net.individual:
        return "INDV"
    if net.capabilities == "hidden":
        return "RNN-IMP"
    return "RNN-EXP of CASH's size" if net.layer_norm else "RNN-EXP"


def by_setting(cells):
    found = {}
    for cell in cells:
        found.setdefault((cell.task.name, cell.settings.algo.name), {})[network(cell)] = cell
    return found


def figures(run):
    found = {"score": run.score, "return": run.episode_return, "makespan": run.makespan}
    found["mean score in training"] = run.curve[:, 2].mean()
    for name, trial in run.trials.items():
        found[f"score, {name}"], found[f"return, {name}"] = trial.score, trial.episode_return
        found[f"score lost, {name}"] = run.score - trial.score
    diversity = run.trials.get(UNSEEN, run).diversity
    return found if diversity is None else found | {"diversity": diversity}


def lead(ours, theirs):
    """The mean over settings of a difference of means over seeds, with Welch and Satterthwaite's 95% interval.

    Both sides play the same episodes, and the interval is for those episodes: it covers the seeds alone.
    """
    mean = np.mean(ours) - np.mean(theirs)
    groups = np.concatenate([ours, theirs]) / len(ours)
    seeds = groups.shape[1]
    variances = groups.var(axis=1, ddof=1) / seeds
    if not variances.any():
        return {"lead": mean, "low": mean, "high": mean}
    freedom = (seeds - 1) * variances.sum() ** 2 / (variances**2).sum()
    half = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    return {"lead": mean, "low": mean - half, "high": mean + half}


def leads(over, settings):
    """CASH's lead over each other network, in every figure."""
    runs = {
        name: [[figures(run) for run in cells[name].results] for cells in settings]
        for name in COLOURS & settings[0].keys()
    }

    def each(name, figure):
        return np.array([[seed[figure] for seed in seeds] for seeds in runs[name]])

    return [
        report(over=over, against=name, figure=figure, **lead(each("CASH", figure), each(name, figure)))
        for name in sorted(runs.keys() - {"CASH"})
        for figure in runs[name][0][0]
    ]


def draw(panels):
    figure, lines = Figure(figsize=(12, 5.6), layout="constrained"), {}
    for axes, (title, cells) in zip(figure.subplots(2, 5, sharey=True).flat, panels, strict=True):
        for name, cell in cells.items():
            plots.curve(axes, cell, 0, {"color": COLOURS[name]})
            lines[name] = axes.lines[-1]
        axes.set_title(title, fontsize=10, color=INK)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("success or completion in training", fontsize=10)
    figure.legend([lines[name] for name in COLOURS], COLOURS, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(RESULTS.parents[1] / "docs" / "media" / "cash.png", dpi=100)


if __name__ == "__main__":
    particles, individual, fleets = (by_setting(record(f"cash-{x}")) for x in ("particles", "individual", "fleets"))
    rows = leads("particle tasks, RL", [cells for (_, algo), cells in particles.items() if algo != "dagger"])
    rows += leads("particle tasks, DAgger", [cells for (_, algo), cells in particles.items() if algo == "dagger"])
    rows += leads("particle tasks, one team", list(individual.values()))
    for (task, _), cells in fleets.items():
        rows += leads(task, [cells])
    save("cash-claims", rows)

    panels = []
    for task, fleet in zip(("firefighting", "mining"), fleets, strict=True):
        panels += [(f"{task}, {label}", particles[task, algo]) for algo, label in ALGORITHMS.items()]
        panels += [(f"{task}, one team, QMIX", individual[task, "qmix"]), (f"{fleet[0]}, QMIX", fleets[fleet])]
    draw(panels)
