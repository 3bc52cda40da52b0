"""Learning curves, intervals, scores under disturbance, and an episode beside its replay."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from covey.evaluation import published
from covey.evaluation.episodes import Recording
from covey.evaluation.scoring import Evaluation, caption
from covey.evaluation.statistics import Runs
from covey.reporting.canvas import draw_walls
from covey.reporting.comparison import Cell, Overall
from covey.reporting.painter import Painter
from covey.runs.folder import EVAL
from covey.sweeps.space import Trial
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.shapes import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY, forms
from covey.tasks.task import Task, lab_of, whole_scene

CURVE_POINTS = 60  # in a learning curve. Each is the mean of the updates that it covers
Styles = Mapping[str, dict]


class InlineFigure(Figure):
    """A figure that a notebook displays. It shows Matplotlib's own only after pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def method_styles(cells: Sequence[Cell]) -> Styles:
    """Each method's colour and line style, which are the same in every plot."""
    lines = [{"color": c, "ls": ls} for ls in ("-", "-.", ":") for c in (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)]
    return dict(zip(dict.fromkeys(cell.method for cell in cells), cycle(lines), strict=False))


def curves(cells: Sequence[Cell], styles: Styles) -> Figure:
    """One problem's scores against steps and against wall time: of evaluations if all its curves can show them."""
    logged = [x for cell in cells for x in cell.results if len(x.curve) or len(x.greedy_curve)]
    greedy = bool(logged) and all(len(x.greedy_curve) > 1 for x in logged)
    figure = Figure(figsize=(7.6, 3 + 0.1 * len(cells)), layout="constrained")
    both, task = figure.subplots(1, 2, sharey=True), cells[0].task
    for column, axes in enumerate(both):
        for cell in cells:
            curve(axes, cell, column, styles[cell.method], greedy)
        if published.comparable(cells[0].settings.env):
            axes.axhline(Benchmark.of(task).published[task.headline], color=INK, ls="--", lw=1, label="best published")
        axes.set_xlim(left=0)
        _tidy(axes, ("training steps", "seconds, including compilation")[column])
    both[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    both[0].set_ylabel(f"{task.headline} in {'evaluation' if greedy else 'training episodes'}", parse_math=False)
    lines, labels = both[0].get_legend_handles_labels()
    columns = max(110 // (8 + max(map(len, labels), default=0)), 1)
    for text in figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def learning_curve(history: Mapping[str, np.ndarray], metric: str, label: str, axes: Axes | None) -> Figure:
    """One column of a run's log against its training steps, with its evaluations if it has any."""
    shared, evaluations = axes is not None, history.get(EVAL + metric)
    axes = axes or InlineFigure(figsize=(6.4, 3.4), layout="constrained").subplots()
    points = np.column_stack([history["steps"], history[metric]])[np.isfinite(history[metric])]
    (line,) = axes.plot(*_smoothed(points).T, label=label, marker="o" if len(points) == 1 else "")
    if evaluations is not None:
        points = np.column_stack([history["steps"], evaluations])[np.isfinite(evaluations)]
        axes.plot(*points.T, ".--", color=line.get_color(), lw=1, label=f"{label}, evaluation")
        if not shared:
            axes.legend(["training episodes", "evaluation"], frameon=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_ylabel(f"{metric} in training" if evaluations is None else metric, parse_math=False)
    _tidy(axes, "training steps")
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def intervals(overall: Mapping[str, Overall], styles: Styles) -> Figure:
    figure = Figure(figsize=(7.6, 0.9 + 0.35 * len(overall)), layout="constrained")
    axes = figure.subplots()
    for row, (cells, middle, ends) in enumerate(overall.values()):
        if ends:
            axes.barh(row, ends[1] - ends[0], 0.5, ends[0], color=styles[cells[0].method]["color"], alpha=0.5)
        axes.vlines(middle, row - 0.3, row + 0.3, color=INK)
    axes.axvline(1, color=INK, ls="--", lw=1)
    axes.set_yticks(range(len(overall)), list(overall), parse_math=False)
    axes.use_sticky_edges = False
    axes.set(xlim=(min(axes.get_xlim()[0], 0), None), ylim=(len(overall) - 0.5, -0.5))
    _tidy(axes, "scaled score (0 is idle, 1 is the best published)")
    return figure


def search(trials: Sequence[Trial], confirmed: Mapping[int, Runs], metric: str, sign: int) -> Figure:
    """Each trial's score, and beside them the scores on fresh seeds, by trial."""
    figure = Figure(figsize=(7.6, 3.4), layout="constrained")
    axes, *beside = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1)) if confirmed else [figure.subplots()]
    for early, label, fill in ((False, "full length", BLUE), (True, "stopped early", "none")):
        if own := [(x.number, x.score) for x in trials if x.score is not None and x.stopped_early == early]:
            axes.plot(*zip(*own, strict=True), "o", color=BLUE, mfc=fill, label=label)
    if failed := [trial.number for trial in trials if trial.error]:
        axes.plot(failed, [0.03] * len(failed), "x", color=RED, transform=axes.get_xaxis_transform(), label="failed")
    if trials[0].score is not None:
        axes.axhline(trials[0].score, color=INK, ls="--", lw=1, label="default")
    axes.set_ylabel(metric if sign > 0 else f"{metric} (lower is better)", parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _tidy(axes, "trial")
    if axes.lines:
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    for seeds in beside:
        seeds.plot([runs[:, 0] for runs in confirmed.values()], ".-", color=ORANGE, lw=1)
        seeds.set_xticks([0, 1], [f"trial {number}" if number else "default" for number in confirmed])
        seeds.set_xlim(-0.4, 1.4)
        _tidy(seeds, "fresh seeds")
    return figure


def ladder(task: Task, steps: Mapping[str, Evaluation]) -> Figure:
    figure = Figure(figsize=(7.6, 3), layout="constrained")
    scores, violations = figure.subplots(1, 2)
    means, sems = np.array([x.metrics[task.headline] for x in steps.values()]).T
    scores.errorbar(list(steps), means, 2 * sems, color=BLUE, marker="o", capsize=3)
    scores.set(ylabel=f"{task.headline} (± 2 standard errors)", ylim=(min(scores.get_ylim()[0], 0), None))
    for kind, colour in zip(steps["none"].violations, (RED, ORANGE, PURPLE), strict=False):
        shares = [100 * x.violations[kind] / x.episodes for x in steps.values()]
        violations.plot(list(steps), shares, color=colour, marker="o", label=kind.replace("_", " "), clip_on=False)
    violations.set(ylabel="episodes with a violation (%)", ylim=(0, 100))
    violations.legend(frameon=False, loc="upper left")
    for axes in (scores, violations):
        _tidy(axes, "disturbance level")
    figure.suptitle(task.name, parse_math=False)
    return figure


def side_by_side(task: Task, both: Mapping[str, Recording], gaps: Float[np.ndarray, "ticks robots"]) -> Figure:
    """Each episode's trails over its last scene, then their scores and the largest distance between them."""
    figure, dynamics = Figure(figsize=(9, 5.6), layout="constrained"), Physics.of(task).dynamics
    arenas, (scores, apart) = figure.subplots(2, 2, height_ratios=(3, 2))
    for axes, (name, recording), line in zip(arenas, both.items(), ("-", "--"), strict=True):
        moments, score = recording.states.state.now, recording.states.step.metrics[task.headline]
        last = jax.tree.map(lambda x: x[-1], moments)
        scene, colours = jax.device_get(jax.jit(lambda now: (whole_scene(task, now), task.colours(now)))(last))
        Painter(axes, forms(scene)).paint(jax.tree.leaves(scene))
        path = np.concatenate([moments.poses[:1], np.reshape(recording.path, (-1, task.robots, 3))])
        for (x, y, _), colour in zip(path.transpose(1, 2, 0), colours, strict=True):
            axes.plot(x, y, color=colour, lw=1.3, marker="o", markevery=[-1])
        draw_walls(axes, view := dynamics.view(lab_of(task)))
        (left, bottom), (right, top) = view.corners
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect=1, xticks=[], yticks=[])
        figures = caption(task, f"{score[-1]:.3g}", f"{recording.states.episode_return[-1]:.1f}")
        axes.set_title(f"{name}: {figures}", parse_math=False)
        scores.plot(np.arange(len(score)) * recording.path.shape[1] * dynamics.dt, score, line, color=INK, label=name)
    scores.set_ylabel(task.headline)
    scores.legend(frameon=False)
    apart.plot(np.arange(1, len(gaps) + 1) * dynamics.dt, 1000 * gaps.max(axis=1), color=INK)
    apart.set(ylabel="largest position gap (mm)", ylim=(0, None))
    for axes in (scores, apart):
        _tidy(axes, "seconds")
    return figure


def curve(axes: Axes, cell: Cell, column: int, style: dict, greedy: bool = False) -> None:
    if cell.scripted:
        axes.axhline(cell.results[0].score, label=cell.label, lw=1, **style)
    logs = [_smoothed(log) for x in cell.results if len(log := x.greedy_curve if greedy else x.curve)]
    if not logs:
        return
    start, end = np.mean([log[[0, -1], column] for log in logs], axis=0)
    x = np.linspace(start, end, CURVE_POINTS)
    seeds = np.array([np.interp(x, log[:, column], log[:, 2]) for log in logs])
    axes.plot(x, seeds.mean(axis=0), label=cell.label, lw=1.5, marker="o" if x[0] == x[-1] else "", **style)
    axes.fill_between(x, seeds.min(axis=0), seeds.max(axis=0), color=style["color"], alpha=0.15, lw=0)


def _smoothed(curve: Float[np.ndarray, "updates columns"]) -> Float[np.ndarray, "points columns"]:
    return np.array([part.mean(axis=0) for part in np.array_split(curve, min(len(curve), CURVE_POINTS))])


def _tidy(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
