"""Whether a task is hollow: whether an actor that ignores it scores nearly as well as one that solves it."""

from collections.abc import Mapping

from covey.actors.scripted import Expert, Idle
from covey.actors.trivial import criterion
from covey.env import Env
from covey.evaluation.scoring import Evaluation
from covey.tasks.declarations import Benchmark

CLOSE = 0.25  # of the way from idle to the expert


def reference(env: Env, expert: Evaluation | None) -> tuple[str, float] | None:
    """The expert and its score or, for a task that has none, what stands in for it."""
    task, benchmark = env.task, Benchmark.of(env.task)
    if expert:
        return Expert.name, expert.metrics[criterion(env)[0]].mean
    if env.sides or env.horizon < task.horizon:  # the bound is of whole episodes of the whole team
        return None
    return None if (bound := benchmark.bound(task)) is None else ("upper bound", bound)


def warning(
    scores: Mapping[str, float], best: tuple[str, float] | None, sign: int, headline: bool = True
) -> str | None:
    """`scores` are the trivial actors', with idle among them. `sign` is -1 where a lower score is better.

    Only the `headline` metric can be declared to be so, and not a side's return.
    """
    if best is None:
        return None
    (rival, goal), idle = best, scores[Idle.name]
    if sign * (goal - idle) <= 0:
        hint = " If a lower score is better, give the task `benchmark = Benchmark(lower_is_better=True)`."
        cause = "The task may be hollow" + (", or its expert may be wrong." if rival == Expert.name else ".")
        return (
            f"The {rival} ({goal:.3g}) is no better than idle ({idle:.3g}). {cause}{hint * (headline and goal < idle)}"
        )
    shares = {name: (mean - idle) / (goal - idle) for name, mean in scores.items()}
    close = sorted((name for name in shares if shares[name] >= CLOSE), key=lambda name: -shares[name])
    if not close:
        return None
    return (
        f"The task may be hollow. An actor that ignores it gets {CLOSE:.0%} or more of the way from idle to the "
        f"{rival}: {', '.join(f'{name} {shares[name]:.0%}' for name in close)}."
    )
