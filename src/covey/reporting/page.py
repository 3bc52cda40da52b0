"""One HTML page about many runs. It has no script, and fetches nothing."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from covey.actors.trivial import Constant
from covey.env import Env
from covey.evaluation import published
from covey.evaluation.matches import Matches
from covey.evaluation.statistics import INTERVAL_SEEDS, Estimate
from covey.reporting import plots, tables
from covey.reporting.comparison import Cell, Result, by_problem, overall

STYLE = Path(__file__).with_name("page.css")
SCORES = (
    "A score is the task's headline metric, named under the task. Each run is scored after training, on evaluation "
    "episodes in which its robots do not explore. Standard errors and intervals cover both the training seeds and the "
    "evaluation episodes, which the seeds share. A method that was trained with one seed shows no standard error."
)
IQM = "The interquartile mean (IQM) leaves out the lowest and the highest quarter of the runs."
PROBLEMS = "Runs share a row only if their task, its options and their world are the same."
STARTED = (
    "A method with run.start began from the weights of that run. The training that it inherited is not counted in its "
    "steps or seconds."
)
INTERVALS = (
    "A 95% interval spans a bootstrap interval and one from Student's t. It needs at least "
    f"{INTERVAL_SEEDS} seeds on each task. It cannot allow for an outcome that no seed had, such as a failure to learn."
)
SCRIPTED = "A scripted actor is not trained, so its score is a mean over episodes."
CONSTANT = "The actor named constant repeats the one action that scored best on separate episodes."
BOUND = "The upper bound is stated by the task. No team's mean score can pass it, and it may be out of reach."
PUBLISHED = (
    "The published figures are JaxRobotarium's (Jain et al., arXiv 2505.06771) for the same algorithm. A cell is green "
    "if its mean over seeds equals or beats that figure, and orange if not. The figures are left out where the task or "
    "the world was changed. They come from a simulator with no walls and a narrower wheel base. JaxRobotarium's "
    "networks were larger, read the raw observation, and were trained with a zero-order hold: the controller's command "
    "was computed once in each time step."
)
OVERALL = (
    "Each score is scaled so that doing nothing gives 0 and the best published result gives 1. The table has the "
    "interquartile mean (IQM) of each method's runs on the tasks that have the published rules. Every task has the "
    "same weight, whatever its number of seeds. Compare two methods only if they ran on the same tasks. The training "
    "steps are those of one seed, summed over the tasks."
)
CURVES = (
    "The curves show training episodes. Robots explore in those, so the curves differ from the final scores. A line is "
    "the mean over seeds, and its band is their range. A training step is one time step of one environment."
)
MATCHES = (
    "A cell has the match's score, then each side's return. Where both players have several seeds, the seeds are "
    "paired in order. A player marked early has the oldest weights that its run kept as opponents for self-play."
)
LEVELS = "A scripted actor's score is a horizontal line."
BEST_PUBLISHED = "The dashed black line is the best published score."
IN_FULL = (
    "The figures are means over seeds, with their standard errors. IQM is the interquartile mean of the score, with "
    "its 95% interval. Violations are the evaluation episodes that had one."
)
MAKESPAN = (
    "The makespan is the number of time steps until the task was completed, or the episode's length if it was not."
)
DIVERSITY = "Diversity is how differently the robots would act in each other's places, from 0 to 1."
SIDES = "A task with sides has no return here, because each side has its own. Its table of matches gives them."


def page(
    cells: Sequence[Cell],
    episodes: Mapping[str, tuple[Result, bytes]],
    matches: Mapping[str, Matches],
    unfinished: Sequence[Path] = (),
) -> str:
    """`episodes` and `matches` are by problem. An episode is the run that played it, and a GIF."""
    problems = by_problem(cells)
    results, looks = [result for cell in cells for result in cell.results], plots.styles(cells)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Covey report</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">',
        f"<style>\n{STYLE.read_text(encoding='utf-8')}</style><h1>Covey report</h1>",
        f"<p>{_summary(cells, results)}</p>",
        *(f"<p><strong>Left out:</strong> {escape(str(run))} is unfinished.</p>" for run in unfinished),
        f"<h2>Scores: {_statistic(cells)}</h2>",
        _overview(cells),
        _note(_score_notes(cells)),
    ]
    for trial in dict.fromkeys(trial for cell in cells for trial in cell.settings.run.trials):
        scored = [x for cell in cells for x in cell.with_trials() if x.trial == trial]
        parts += [f"<h3>With {escape(trial)}</h3>", _overview(scored)]
    for problem, table in matches.items():
        env = problems[problem][0].settings.env
        parts += [f"<h2>Matches in {escape(problem)}: {escape(env.task.headline)}, mean ± standard error</h2>"]
        parts += [_matches(env, table), _note([MATCHES])]
    if methods := overall(cells):
        rows = [
            {
                "Method": name,
                "Tasks": len(own),
                "Training steps": f"{sum(cell.results[0].steps for cell in own):,}",
                "IQM [95%]": f"{tables.number(iqm)} {tables.in_brackets(ends)}".strip(),
            }
            for name, (own, iqm, ends) in methods.items()
        ]
        plot = _plot(plots.intervals(methods, looks), "Each method's interval")
        parts += [
            "<h2>Across tasks: interquartile mean of the scaled scores [95% interval]</h2>",
            _table(rows),
            plot,
            _note([OVERALL, INTERVALS]),
        ]
    parts += ["<h2>Learning: scores during training</h2>", _note(_curve_notes(cells))]
    for problem, (shown, gif) in episodes.items():
        curves = _plot(plots.curves(problems[problem], looks), f"Learning {problem}")
        parts.append(
            f'<h3>{escape(problem)}</h3><div class="task"><figure>{curves}</figure>'
            f"<figure>{_image(gif, 'gif', f'An episode of {problem}')}"
            f"<figcaption>The first episode of the best run, {escape(shown.path.name)}</figcaption></figure></div>"
        )
    parts += ["<h2>In full: each method's results on each task</h2>", _note(_full_notes(cells))]
    for problem, own in problems.items():  # each task has its own metrics
        rows = [{heading: x for heading, x in row.items() if heading != "Task"} for row in tables.in_full(own)]
        parts += [f"<h3>{escape(problem)}</h3>", _table(rows)]
    parts += [
        "<details><summary>Every run: its means over the evaluation episodes, and the cost of its training</summary>",
        f"{_table(tables.without_empty_columns([_run(result) for result in results]))}</details></html>\n",
    ]
    return "\n".join(parts)


def _summary(cells: Sequence[Cell], results: Sequence[Result]) -> str:
    scored = [*results, *(trial for result in results for trial in result.trials.values())]
    verdicts = [verdict for cell in cells if (verdict := cell.matches_published()) is not None]
    return (
        f"This report covers {len(results):,} run{'s' * (len(results) > 1)} and {sum(x.episodes for x in scored):,} "
        "evaluation episodes. A violation is a robot too close to another, outside the arena or touching an obstacle. "
        f"The number of episodes with one, summed over those three kinds, is {sum(x.violations for x in scored):,}."
        + f" Scores that equal or beat their published one: {sum(verdicts)} of {len(verdicts)}."
        * bool(verdicts)
    )


def _shows_iqm(cell: Cell) -> bool:
    return len(cell.results) >= INTERVAL_SEEDS


def _statistic(cells: Sequence[Cell]) -> str:
    iqm, mean = "interquartile mean over seeds [95% interval]", "mean ± standard error"
    if not any(map(_shows_iqm, cells)):
        return mean
    return iqm if all(map(_shows_iqm, cells)) else f"{iqm}, or {mean} with fewer than {INTERVAL_SEEDS} seeds"


def _score_notes(cells: Sequence[Cell]) -> list[str]:
    needed = {
        PROBLEMS: any(cell.changes for cell in cells),
        STARTED: any(cell.settings.run.start for cell in cells),
        IQM: any(map(_shows_iqm, cells)),
        INTERVALS: any(map(_shows_iqm, cells)),
        SCRIPTED: any(cell.settings.scripted for cell in cells),
        CONSTANT: any(cell.settings.scripted is Constant for cell in cells),
        BOUND: any(cell.upper_bound is not None for cell in cells),
        PUBLISHED: any(cell.published for cell in cells),
    }
    return [SCORES, *filter(needed.get, needed)]


def _curve_notes(cells: Sequence[Cell]) -> list[str]:
    needed = {
        LEVELS: any(cell.settings.scripted for cell in cells),
        BEST_PUBLISHED: any(published.comparable(cell.settings.env) for cell in cells),
    }
    return [CURVES, *filter(needed.get, needed)]


def _full_notes(cells: Sequence[Cell]) -> list[str]:
    needed = {
        MAKESPAN: any("makespan" in cell.metrics for cell in cells),
        DIVERSITY: any(cell.results[0].diversity is not None for cell in cells),
        SIDES: any(cell.settings.env.sides for cell in cells),
    }
    return [IN_FULL, *filter(needed.get, needed)]


def _note(sentences: Iterable[str]) -> str:
    return f'<p class="note">{" ".join(sentences)}</p>'


def _overview(cells: Sequence[Cell]) -> str:
    methods = list(dict.fromkeys(cell.method for cell in cells))
    bounded = any(cell.upper_bound is not None for cell in cells)
    rows = []
    for own in by_problem(cells).values():
        first, entries = own[0], {cell.method: _entry(cell) for cell in own}
        notes = [first.changes, first.task.headline + ", lower is better" * (first.sign < 0)]
        bound = f"<td>{tables.readable(first)['Upper bound']}" * bounded
        scores = "".join(entries.get(method, "<td>") for method in methods)
        rows.append(f"<td>{escape(first.task.name)}{_small(notes)}{scores}{bound}")
    return _frame(["Task", *methods, *["Upper bound"] * bounded], rows)


def _entry(cell: Cell) -> str:
    text = tables.readable(cell)
    score, _, interval = text["IQM [95%]"].partition(" ") if _shows_iqm(cell) else (text["Score"], "", "")
    verdict = {True: "ahead", False: "behind", None: ""}[cell.matches_published()]
    notes = [
        interval,
        f"{'short of ' * (verdict == 'behind')}published {text['Published']}" if verdict else "",
        cell.budget,
    ]
    return f'<td class="{verdict}">{score}{_small(notes)}'


def _small(notes: Iterable[str]) -> str:
    return "".join(f"<small>{escape(note)}</small>" for note in notes if note)


def _matches(env: Env, table: Matches) -> str:
    def entry(metrics: Mapping[str, Estimate]) -> str:
        returns = (f"<small>{side} {tables.number(metrics[f'{side}_return'].mean)}</small>" for side in env.sides)
        return f"<td>{tables.with_error(*metrics[env.task.headline])}{''.join(returns)}"

    (first, *others), (rows, columns) = env.sides, (list(dict.fromkeys(x)) for x in zip(*table, strict=True))
    body = (f"<td>{escape(row)}{''.join(entry(table[row, column]) for column in columns)}" for row in rows)
    return _frame([f"{first} (rows) against {' and '.join(others)} (columns)", *columns], body)


def _run(result: Result) -> dict[str, str]:
    net, scripted = result.settings.net, result.settings.scripted
    return {
        "Run": result.path.name,
        "Network": "none" if scripted else f"{net.name}, width {net.width}",
        "Parameters": f"{result.parameters:,}",
        "Seed": "" if scripted else str(result.settings.run.seed),
        "Score": tables.number(result.score, ".3f"),
        "Return": "" if result.settings.env.sides else tables.number(result.episode_return.mean),
        "Episodes": str(result.episodes),
        "Violations": str(result.violations),
        "Training steps": f"{result.steps:,}",
        "Seconds": f"{result.seconds:.0f}",
    }


def _table(rows: Sequence[Mapping[str, object]]) -> str:
    return _frame(rows[0], ("".join(f"<td>{escape(str(value))}" for value in row.values()) for row in rows))


def _frame(headings: Iterable[str], rows: Iterable[str]) -> str:
    head, body = "".join(f"<th>{escape(text)}" for text in headings), "".join(f"\n<tr>{row}" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{head}<tbody>{body}</table></div>'


def _plot(figure: Figure, description: str) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return _image(svg.getvalue(), "svg+xml", description)


def _image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
