"""Learning curves and intervals."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from covey.analysis import published
from covey.analysis.comparison import Cell
from covey.analysis.statistics import Interval
from covey.tasks.shapes import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY

POINTS = 60  # of a curve: each is the mean of the updates that it covers
Styles = Mapping[str, dict]


def styles(cells: Sequence[Cell]) -> Styles:
    """A method looks the same in every plot."""
    looks = [{"color": c, "ls": ls} for ls in ("-", "-.", ":") for c in (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)]
    return dict(zip(dict.fromkeys(cell.method for cell in cells), cycle(looks), strict=False))


def curves(cells: Sequence[Cell], looks: Styles) -> Figure:
    """One task's scores in training, against steps and against wall time."""
    figure = Figure(figsize=(7.6, 3 + 0.1 * len(cells)), layout="constrained")
    both, task = figure.subplots(1, 2, sharey=True), cells[0].task
    for column, axes in enumerate(both):
        for cell in cells:
            curve(axes, cell, column, looks[cell.method])
        if any(published.comparable(cell.settings.env) for cell in cells):
            axes.axhline(task.published[task.headline], color=INK, ls="--", lw=1, label="best published")
        axes.set_xlim(left=0)
        _tidy(axes, ("steps", "seconds, with compilation")[column])
    both[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    both[0].set_ylabel(task.headline)
    lines, labels = both[0].get_legend_handles_labels()
    columns = max(110 // (8 + max(map(len, labels), default=0)), 1)
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def intervals(overall: Mapping[str, tuple[int, Interval]], looks: Styles) -> Figure:
    figure = Figure(figsize=(7.6, 0.9 + 0.35 * len(overall)), layout="constrained")
    axes = figure.subplots()
    for row, (method, (_, (middle, low, high))) in enumerate(overall.items()):
        axes.barh(row, high - low, 0.5, low, color=looks[method]["color"], alpha=0.5)
        axes.vlines(middle, row - 0.3, row + 0.3, color=INK)
    axes.axvline(1, color=INK, ls="--", lw=1)
    axes.set_yticks(range(len(overall)), list(overall))
    axes.use_sticky_edges = False
    axes.set(xlim=(min(axes.get_xlim()[0], 0), None), ylim=(len(overall) - 0.5, -0.5))
    _tidy(axes, "score, where doing nothing is 0 and the best published is 1")
    return figure


def curve(axes: Axes, cell: Cell, column: int, look: dict) -> None:
    logs = [_smoothed(result.curve) for result in cell.results if len(result.curve)]
    if not logs:
        return
    start, end = np.mean([log[[0, -1], column] for log in logs], axis=0)
    x = np.linspace(start, end, POINTS)
    seeds = np.array([np.interp(x, log[:, column], log[:, 2]) for log in logs])
    axes.plot(x, seeds.mean(axis=0), label=cell.method, lw=1.5, marker="o" if x[0] == x[-1] else "", **look)
    axes.fill_between(x, seeds.min(axis=0), seeds.max(axis=0), color=look["color"], alpha=0.15, lw=0)


def _smoothed(curve: Float[np.ndarray, "updates 3"]) -> Float[np.ndarray, "points 3"]:
    return np.array([part.mean(axis=0) for part in np.array_split(curve, min(len(curve), POINTS))])


def _tidy(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
