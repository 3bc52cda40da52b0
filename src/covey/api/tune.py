"""Searching for better settings, and saying whether the search found any."""

import json
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from covey import devices
from covey.api.process import REGISTRY, on_every_core
from covey.config import world_files
from covey.config.keys import Keys, dotted, of_arguments
from covey.config.registry import TASK, ClassLike
from covey.config.resolution import merged
from covey.config.settings import SECTIONS, TrainingSettings
from covey.errors import CoveyError, require_extra
from covey.evaluation.statistics import Runs, interquartile_mean, interval
from covey.ranges import Choice
from covey.runs import files
from covey.runs.files import Output
from covey.runs.start import Resolver, SidesLike
from covey.runs.writing import write_world_files
from covey.sweeps import sweep
from covey.sweeps.search import SEEDS, Search
from covey.sweeps.space import Ranges, Trial, space_of

BEST, PLOT = "best.toml", "search.png"
MAX_MINUTES = 10**6


@dataclass(frozen=True)
class Tuning(Output):
    """A search's outcome. It can be passed wherever its folder's path is expected.

    Attributes:
        path: The search's folder, which holds `best.toml` and `search.png`.
        better: Whether the best trial beat the default on fresh seeds. If not, `best.toml` keeps the default.
        verdict: The outcome in words, with its figures.
        settings: The contents of `best.toml`, by dotted key.
        gain: The interquartile mean over the fresh seeds of the best trial's lead over the default, which is positive
            if it is ahead. It is `None` if the two were not compared on every seed.
        interval: The 95% interval of `gain`, or `None`.
        trials: Every trial, beginning with the default.
    """

    better: bool
    verdict: str
    settings: dict[str, Any]
    gain: float | None
    interval: tuple[float, float] | None
    trials: list[Trial]


@on_every_core
def tune(
    task: ClassLike,
    *,
    minutes: float = 10,
    out: str | PathLike | None = None,
    algo: ClassLike | None = None,
    net: ClassLike | None = None,
    config: str | PathLike | None = None,
    settings: Keys | None = None,
    ranges: Ranges | None = None,
    sides: SidesLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Trial], object] | None = None,
    trust: bool = False,
) -> Tuning:
    """Search for settings that beat the recipe's, test the best on fresh seeds, and write `best.toml`.

    It needs the extra `tune`. If `out` holds the same search, that is continued.

    Args:
        task: A task's name or a Python file.
        minutes: The wall time for the whole search, including the runs on fresh seeds and earlier calls on `out`.
        out: The search's folder. The default is `runs/tune-TASK-ALGO-NET`.
        algo: An algorithm's name or a Python file.
        net: A network's name or a Python file.
        config: A TOML file of settings that stay fixed.
        settings: Settings that stay fixed, as dotted keys or nested tables.
        ranges: The values to try for `net` and `algo` settings, by dotted key, in place of any that they declare. Each
            is a `covey.Range`, a `covey.Choice`, or a text as for `--range`. A setting that is also in `settings` or
            `config` is searched, and has that value in the default.
        sides: In a task with sides, a mapping from a side to a fixed actor that plays it. One side must be left.
        workers: The number of processes at a time. The default is one for each core, as far as memory allows.
        scheduler: The address of a Dask scheduler, whose workers then train the runs. It needs the extra `dask`, and
            cannot be combined with `workers`.
        progress: A function that is called with each `Trial` as it ends.
        trust: Allow the Python code that a run folder holds (a user's task, network, algorithm or actor) to run.

    Returns:
        The outcome.
    """
    began = time.time()
    require_extra("optuna", "tune")
    if not (isinstance(minutes, Real) and 0 < minutes <= MAX_MINUTES):
        raise CoveyError(f"The minutes must be a number above 0 and at most {MAX_MINUTES:,}, not {minutes!r}.")
    sweep.check_workers(workers, scheduler)
    devices.start_sharing()
    REGISTRY.open(TASK, task)
    registry, typed = REGISTRY.open_all(of_arguments({"algo.name": algo, "net.name": net}, settings))
    fixed, resolver = merged(registry, config, typed), Resolver(registry, trust)

    def resolve(keys: Keys) -> Any:
        return resolver.resolve(task, {**fixed, **keys}, sides=sides)

    if not isinstance(default := resolve({})[0], TrainingSettings):
        raise CoveyError(f"The actor {default.method} does not learn, so it has nothing to tune. Remove run.actor.")
    if default.run.eval_episodes < 2:
        raise CoveyError("An interval needs at least two episodes. Raise run.eval_episodes.")
    space = space_of(default, fixed, dotted(ranges or {}))
    for key in dotted(ranges or {}):
        for value in x.values if isinstance(x := space[key], Choice) else (x.low, x.high):
            try:
                resolve({key: value})
            except CoveyError as error:
                raise CoveyError(f"In the range of {key}: {error}") from error
    home = Path("runs", f"tune-{default.task.name}-{default.method}-{default.net.name}") if out is None else Path(out)
    search = Search(home, registry, trust, resolve, space, progress)
    with sweep.locked(home):
        search.open(60 * minutes, began)
        with sweep.pool([{home: default}] * (workers or devices.core_count()), workers, scheduler) as (executor, size):
            search.run(executor, size)
        return _conclude(search, ["algo.name", "net.name", *fixed, *(["run.sides"] if sides else [])])


def judge(default: Runs, best: Runs, sign: int, episodes: int) -> tuple[float, tuple[float, float]]:
    """The gain and its interval. The seeds are paired, because a seed draws the same episodes in both runs."""
    gains = np.column_stack([sign * (best[:, 0] - default[:, 0]), np.hypot(best[:, 1], default[:, 1])])
    gain = float(interquartile_mean([gains[:, 0]]))
    return gain, interval([gains], episodes) or (gain, gain)  # there is none if nothing varied


def always_ahead(default: Runs, best: Runs, sign: int) -> bool:
    """Whether its worst seed beats the default's best, beyond their errors. By chance, five do so once in 252 times.

    The interval can miss such a gain, if the seeds differ widely in how much they gain.
    """
    return bool((sign * best[:, 0] - 2 * best[:, 1]).min() > (sign * default[:, 0] + 2 * default[:, 1]).max())


def _conclude(search: Search, shown: list[str]) -> Tuning:
    from covey.reporting import plots  # Matplotlib is slow to import

    default, best, gain, ends, better = search.trials[0], search.best, None, None, False
    compared = [default, best] if best and best.number else []
    scores = {trial.number: search.confirmed_scores(trial) for trial in compared}
    failures = [len(search.failed & set(search.confirmation(trial).values())) for trial in compared]
    more = "Run the same command with more --minutes to continue."
    if not best:
        verdict = f"No trial finished in time. {more}"
    elif not best.number:
        others = sum(trial.score is not None for trial in search.trials[1:])
        verdict = f"None of the {others} other trials beat the default."
        verdict = verdict if others else f"Only the default finished. {more}"
    elif failures[1]:
        verdict = f"The best trial, number {best.number}, failed on {failures[1]} of {SEEDS} fresh seeds."
    elif failures[0] and np.isfinite(scores[best.number]).all():
        verdict = f"The default failed on {failures[0]} of {SEEDS} fresh seeds, and trial {best.number} on none."
        better = failures[0] == SEEDS  # one crash says nothing about settings
        verdict += "" if better else " Run the same command again to retry those."
    elif not np.isfinite(list(scores.values())).all():
        verdict = f"Trial {best.number} scored best, but time ran out before it was tested on fresh seeds. {more}"
    else:
        gain, ends = judge(scores[0], scores[best.number], search.sign, search.default.run.eval_episodes)
        ahead = always_ahead(scores[0], scores[best.number], search.sign)
        better, means = ends[0] > 0 or ahead, {number: runs[:, 0].mean() for number, runs in scores.items()}
        outcome = "is better than" if better else "is worse than" if ends[1] < 0 else "is not shown to be better than"
        direction = "" if search.sign > 0 else " (lower is better)"
        verdict = (
            f"Trial {best.number} {outcome} the default. On {SEEDS} fresh seeds, its mean {search.metric} is "
            f"{means[best.number]:.4g} and the default's is {means[0]:.4g}{direction}. "
            f"Its gain is {gain:.3g}, with a 95% interval from {ends[0]:.3g} to {ends[1]:.3g}."
        )
        verdict += " Its worst seed beats the default's best." if ahead else ""
    verdict += "" if better else f" {BEST} keeps the default."
    keys = search.default.as_keys() | (best.values if best and better else {})
    chosen = {key: keys[key] for key in [*shown, *search.space] if key in keys}
    sections = [name for name in SECTIONS if any(key.startswith(f"{name}.") for key in chosen)]
    tables = {x: {key.partition(".")[2]: y for key, y in chosen.items() if key.startswith(f"{x}.")} for x in sections}
    notes = textwrap.wrap(verdict, 100)
    if compared and best and not better:
        notes += [f"Trial {best.number} had:", *(f"  {key} = {json.dumps(x)}" for key, x in best.values.items())]
    files.write(
        search.home / BEST,
        "".join(f"# {line}\n" for line in notes) + "\n" + tomli_w.dumps(world_files.as_copied(tables)),
    )
    write_world_files(search.home, search.default)
    with files.draft_file(search.home / PLOT) as path:
        plots.search(search.trials, scores, search.metric, search.sign).savefig(path, dpi=130)
    return Tuning(search.home, better, verdict, chosen, gain, ends, search.trials)
