"""Runs CASH's experiments, measures each claim of the CASH paper, and draws the learning curves.

`paper` repeats the experiments of that paper (arXiv 2501.06058), and `fair` tests its claims on tasks that leave room
to improve. With neither word, both run.
"""

import sys
from dataclasses import replace

import numpy as np
from common import RESULTS, report, save
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats
from scores import SWEEPS, record

import covey
from covey.api.process import REGISTRY
from covey.evaluation.statistics import INTERVAL_SEEDS
from covey.nets.policy import Policy
from covey.reporting import plots
from covey.sweeps.grid import plan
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
MATCHED, MISMATCH = "RNN-EXP of CASH's size", 0.025  # one more unit of width adds about 4% to its parameters
MEDIA = RESULTS.parents[1] / "docs" / "media"


def network(cell):
    net = cell.settings.net
    if net.name == "cash":
        return "CASH" if net.hyper_layer_norm else "CASH without LayerNorm"
    if net.individual:
        return "INDV"
    if net.capabilities == "hidden":
        return "RNN-IMP"
    return MATCHED if net.layer_norm else "RNN-EXP"


def by_setting(cells):
    found = {}
    for cell in cells:
        found.setdefault((cell.task.name, cell.settings.algo.name), {})[network(cell)] = cell
    return found


def figures(run):
    found = {"score": run.score, "return": run.episode_return.mean}
    if "makespan" in run.metrics:
        found["makespan"] = run.metrics["makespan"].mean
    found["mean score in training"] = run.curve[:, 2].mean()
    for name, trial in run.trials.items():
        found[f"score, {name}"], found[f"return, {name}"] = trial.score, trial.episode_return.mean
        found[f"score lost, {name}"] = run.score - trial.score
    if diversity := run.trials.get(UNSEEN, run).diversity:
        found["diversity"] = diversity.mean
    return found


def lead(ours, theirs):
    """The mean over settings of a difference of means over seeds, with Welch and Satterthwaite's 95% interval.

    Both sides play the same episodes, and the interval is for those episodes: it covers the seeds alone.
    """
    mean = np.mean(ours) - np.mean(theirs)
    groups = np.concatenate([ours, theirs]) / len(ours)
    seeds = groups.shape[1]
    variances = groups.var(axis=1, ddof=1) / seeds
    if ours.size < INTERVAL_SEEDS or not variances.any():  # the runs do not show how much they can vary
        return {"lead": mean, "low": None, "high": None}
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


def require_matched(name):
    """A task's inputs decide both networks' sizes, so a change to a task stops the sweep before it trains."""
    first = {}
    for _, settings, _ in plan(REGISTRY, SWEEPS / f"{name}.toml"):
        first.setdefault(settings.task.name, {}).setdefault(settings.net.name, settings)
    faults = []
    for task, pair in first.items():
        env, net = pair["rnn"].env, pair["rnn"].net
        ours = Policy.blank(env, pair["cash"].net).parameters
        sizes = {x: Policy.blank(env, replace(net, width=x)).parameters for x in range(net.width - 8, net.width + 9)}
        if abs(sizes[net.width] / ours - 1) > MISMATCH:
            _, best = min((abs(size - ours), width) for width, size in sizes.items())
            faults.append(f"In {task}, CASH has {ours} parameters and rnn {sizes[net.width]}. Set net.width = {best}.")
    if faults:
        sys.exit("\n".join(faults))


def draw(name, panels, shape, label, sharey):
    figure, lines = Figure(figsize=(12, 2.8 * shape[0]), layout="constrained"), {}
    for axes, (title, cells) in zip(figure.subplots(*shape, sharey=sharey, squeeze=False).flat, panels, strict=True):
        for net, cell in cells.items():
            plots.curve(axes, cell, 0, {"color": COLOURS[net]})
            lines[net] = axes.lines[-1]
        axes.set_title(title, fontsize=10, color=INK)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel(label, fontsize=10)
    shown = [net for net in COLOURS if net in lines]
    figure.legend([lines[net] for net in shown], shown, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(MEDIA / f"{name}.png", dpi=100)


def paper():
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
    draw("cash", panels, (2, 5), "success or completion in training", sharey=True)


def with_diversity(run):
    """On unseen teams alone. Measuring it in every trial would take longer than the training."""
    unseen = covey.evaluate(run.path, episodes=250, settings={"task.team": "unseen"}, diversity=True)
    return replace(run, trials=run.trials | {UNSEEN: replace(run.trials[UNSEEN], diversity=unseen.diversity)})


def fair():
    require_matched("cash-fair")
    tasks = {task: cells for (task, _), cells in by_setting(record("cash-fair")).items()}
    for cell in (cell for cells in tasks.values() for cell in cells.values()):
        cell.results[:] = map(with_diversity, cell.results)
    save("cash-fair-claims", [row for task, cells in tasks.items() for row in leads(task, [cells])])
    draw("cash-fair", tasks.items(), (1, len(tasks)), "score in training", sharey=False)


if __name__ == "__main__":
    experiments = {"paper": paper, "fair": fair}
    if unknown := set(sys.argv[1:]) - experiments.keys():
        sys.exit(f"There is no experiment {', '.join(sorted(unknown))}. Choose from paper and fair.")
    for chosen in sys.argv[1:] or experiments:
        experiments[chosen]()
