"""Whether a task is hollow: whether an actor that ignores it scores nearly as well as one that solves it."""

import logging
from collections.abc import Iterator, Mapping

from covey.actors.scripted import Expert, Idle
from covey.actors.trivial import trivial_actors
from covey.checking.rules import EPISODES
from covey.config.classes import in_code_of
from covey.env.side import Side
from covey.evaluation.baselines import criterion, mean_scores
from covey.evaluation.scoring import Evaluation
from covey.tasks.declarations import Benchmark

CLOSE = 0.25  # of the way from idle to the expert


def checks(side: Side, expert: Evaluation | None) -> Iterator[str]:
    task, (metric, sign) = side.task, criterion(side)
    with in_code_of(type(task)):
        scores, best = mean_scores(trivial_actors(side.view), EPISODES, seed=0), reference(side, expert)
    listed = ", ".join(f"{name} {x:.3g}" for name, x in [*([best] if best else []), *scores.items()])
    cut = f" cut to {side.horizon} time steps" if side.horizon < task.horizon else ""
    yield f"Scores ({metric}, the mean of {EPISODES} episodes{cut}): {listed}."
    if text := warning(scores, best, sign, headline=metric == task.headline):
        logging.getLogger("covey").warning(
            f"Warning: For the side {side.name}: {text}" if side.name else f"Warning: {text}"
        )
    elif best:
        yield f"No trivial actor gets {CLOSE:.0%} of the way from idle to the {best[0]}."
    else:
        yield "The task has no expert to compare those scores with, so check that a trained team beats them clearly."


def reference(side: Side, expert: Evaluation | None) -> tuple[str, float] | None:
    """The name and the score to compare with: the expert's, or else the task's upper bound."""
    task, benchmark = side.task, Benchmark.of(side.task)
    if expert:
        return Expert.name, expert.metrics[criterion(side)[0]].mean
    if side.name or side.horizon < task.horizon:  # the bound is of whole episodes of the whole team
        return None
    return None if (bound := benchmark.bound(task)) is None else ("upper bound", bound)


def warning(
    scores: Mapping[str, float], best: tuple[str, float] | None, sign: int, headline: bool = True
) -> str | None:
    """`scores` are the trivial actors', with idle among them. `sign` is -1 where a lower score is better.

    `headline` is false for a side's return, which a task cannot declare to be better when lower.
    """
    if best is None:
        return None
    (rival, goal), idle = best, scores[Idle.name]
    if sign * (goal - idle) <= 0:
        cause = "The task may be hollow" + (", or its expert may be wrong." if rival == Expert.name else ".")
        if headline and goal < idle:
            cause += " If a lower score is better, give the task `benchmark = Benchmark(lower_is_better=True)`."
        return f"The {rival} ({goal:.3g}) is no better than idle ({idle:.3g}). {cause}"
    shares = {name: (mean - idle) / (goal - idle) for name, mean in scores.items()}
    close = sorted((name for name in shares if shares[name] >= CLOSE), key=lambda name: -shares[name])
    if not close:
        return None
    return (
        f"The task may be hollow. An actor that ignores it gets {CLOSE:.0%} or more of the way from idle to the "
        f"{rival}: {', '.join(f'{name} {shares[name]:.0%}' for name in close)}."
    )
