"""Run folders, gathered into cells: the seeds of one method on one problem."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from covey.actors.scripted import Scripted
from covey.algorithms import ALGORITHMS
from covey.config.conformance import conform_actor
from covey.config.data_files import Checksums
from covey.config.registry import ACTOR, Registry
from covey.config.settings import ScriptedSettings, Settings, parse
from covey.env import Env
from covey.errors import CoveyError
from covey.evaluation import published
from covey.evaluation.scoring import Evaluation
from covey.evaluation.statistics import (
    INTERVAL_SEEDS,
    Difference,
    Runs,
    interquartile_mean,
    interval,
    paired_difference,
)
from covey.reporting import grouping
from covey.runs import damage, folder, identity
from covey.runs.fit import evaluations
from covey.runs.names import run_name
from covey.tasks import TASKS, Task
from covey.tasks.declarations import Benchmark


@dataclass(frozen=True, kw_only=True)
class Result(Evaluation):
    """A run's evaluation, with what the run depended on and what its training cost."""

    path: Path
    settings: Settings
    checksums: Checksums  # of the code, opponents and first weights that its settings name
    data: Checksums  # of the files that its code read
    trials: dict[str, "Result"] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0
    # Steps, seconds, the headline metric and the return, at each update in which episodes ended.
    curve: Float[np.ndarray, "updates 4"] = field(default_factory=lambda: np.zeros((0, 4)))
    # The same at each evaluation during training.
    greedy_curve: Float[np.ndarray, "evaluations 4"] = field(default_factory=lambda: np.zeros((0, 4)))

    @property
    def score(self) -> float:
        return self.metrics[self.settings.task.headline].mean

    @property
    def stopped_early(self) -> bool:
        return identity.STOPPED in self.checksums

    @property
    def violation_count(self) -> int:
        """The episodes with a violation, summed over the kinds of violation."""
        return sum(self.violations.values())

    @property
    def scripted(self) -> type[Scripted] | None:
        return self.settings.actor if isinstance(self.settings, ScriptedSettings) else None

    @classmethod
    def of(cls, evaluation: Evaluation, trials: Mapping[str, Evaluation], **run: Any) -> "Result":
        others = {name: Result(**vars(trials[name]), **run) for name in run["settings"].run.trials}
        return cls(**vars(evaluation), **run, trials=others)

    @classmethod
    def read(cls, registry: Registry, path: Path, trust: bool = False) -> "Result":
        folder.refuse_part(path)
        settings, manifest = folder.load_settings(registry, path, trust), folder.read_json(path / folder.MANIFEST)
        with damage.reading(path / folder.MANIFEST):
            run = {"path": path, "steps": int(manifest["steps"]), "seconds": float(manifest["seconds"])}
        run |= {"checksums": identity.of_stored(path, settings), "data": folder.recorded(path, "data")}
        scores, (curve, greedy_curve) = folder.read_evaluations(path, settings), _curves(path, settings.task.headline)
        with damage.reading(path / folder.EVALUATION):  # it may lack a trial
            return cls.of(*scores, settings=settings, curve=curve, greedy_curve=greedy_curve, **run)


def scored_beside(registry: Registry, actors: list[type[Scripted]], results: list[Result]) -> Iterator[Result]:
    """Evaluate each actor in the task and world of each run, unless one of the runs is that evaluation."""

    def key(settings: Settings) -> Hashable:  # two runs may have had different opponents of the same name
        return settings, frozenset(identity.of_new(settings).items())

    if len({cls.name for cls in actors}) < len(set(actors)):
        raise CoveyError("Two of these actors have the same name. Rename one's function, or its variable in a file.")
    done = {key(result.settings) for result in results}
    for beside, cls in product([result.settings for result in results], actors):
        keys = beside.as_keys() | {"run.actor": cls.name, "world.kernel": "auto"}
        settings = replace(parse(registry.including(type(beside.task), cls), keys), fixed=beside.fixed)
        if key(settings) not in done:
            done.add(key(settings))
            scores, path = evaluations(settings, conform_actor(settings.played_by(cls()))), Path(run_name(settings, []))
            checksums, data = identity.of_new(settings), identity.data(settings)
            yield Result.of(*scores, path=path, settings=settings, checksums=checksums, data=data)


def _curves(path: Path, headline: str) -> list[Float[np.ndarray, "_points 4"]]:
    """The curve of the training episodes, and that of the evaluations."""
    if not ((path / folder.METRICS).exists() and (log := folder.read_history(path))):  # shipped policies have none
        return [np.zeros((0, 4))] * 2
    with damage.reading(path / folder.METRICS):
        blank, curves = np.full_like(log[headline], np.nan), []
        for prefix in ("", folder.EVAL):
            scores, returns = (log.get(prefix + name, blank) for name in (headline, "return"))
            curves.append(np.column_stack([log["steps"], log["seconds"], scores, returns])[~np.isnan(scores)])
        return curves


@dataclass(frozen=True)
class Cell:
    method: str  # the algorithm or actor, and whatever tells it from other methods
    budget: str  # the training steps, if they are shown beside the method's name
    changes: str  # the task's options and the world's settings that are not the defaults
    results: list[Result]
    trial: str = ""  # the settings that it was scored with, if not those of its training

    @property
    def problem(self) -> str:
        return ", ".join(filter(None, [self.task.name, self.changes]))

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.method, self.budget]))

    @property
    def settings(self) -> Settings:
        return self.results[0].settings

    @property
    def task(self) -> Task:
        return self.settings.task

    @property
    def steps(self) -> int:
        """The mean over seeds, which differ only if they were stopped early."""
        return round(self.each("steps").mean())

    @property
    def scripted(self) -> type[Scripted] | None:
        return self.results[0].scripted

    @property
    def env(self) -> Env:
        """The environment in which it was scored. A scripted actor may bring its own kind of actions."""
        return self.scripted(self.settings.env).env if self.scripted else self.settings.env

    @property
    def published(self) -> tuple[float, float] | None:
        return None if self.trial else published.result(self.settings.env, self.settings.method)

    @property
    def upper_bound(self) -> float | None:
        task = self.settings.trial_envs()[self.trial].task if self.trial else self.task
        return Benchmark.of(task).bound(task)

    @property
    def sign(self) -> int:
        return Benchmark.of(self.task).sign(self.task.headline)

    @property
    def has_errors(self) -> bool:
        """Whether it has standard errors: over several seeds, or over episodes for a scripted actor."""
        return len(self.results) > 1 or bool(self.scripted)

    @property
    def has_enough_seeds(self) -> bool:
        """Whether there are enough seeds for an interval."""
        return len(self.results) >= INTERVAL_SEEDS

    @property
    def metrics(self) -> dict[str, Runs]:
        """The metrics that every seed has, beginning with the headline."""
        names = (self.task.headline, *self.results[0].metrics)
        shared = [name for name in names if all(name in x.metrics for x in self.results)]
        return {name: np.array([result.metrics[name] for result in self.results]) for name in shared}

    @property
    def scores(self) -> Runs:
        return self.metrics[self.task.headline]

    def with_trials(self) -> list["Cell"]:
        trials = self.settings.run.trials
        return [self, *(replace(self, results=[run.trials[x] for run in self.results], trial=x) for x in trials)]

    def each(self, figure: str) -> Float[np.ndarray, "seeds ..."]:
        return np.array([getattr(result, figure) for result in self.results], float)

    def scaled_scores(self) -> Runs:
        """0 for doing nothing and 1 for the best published score, whether higher or lower is better."""
        benchmark, (scores, errors) = Benchmark.of(self.task), self.scores.T
        scale = benchmark.published[self.task.headline] - benchmark.idle_score
        return np.column_stack([(scores - benchmark.idle_score) / scale, errors / abs(scale)])

    def matches_published(self) -> bool | None:
        if self.published is None:
            return None
        return bool(self.sign * self.each("score").mean() >= self.sign * self.published[0])


class Overall(NamedTuple):
    """A method's scaled score across tasks."""

    cells: list[Cell]
    iqm: float
    interval: tuple[float, float] | None


def gather(results: Sequence[Result]) -> list[Cell]:
    """The cells, in the order of their tasks and then of their algorithms."""
    results = sorted(results, key=lambda result: result.settings.run.seed)
    identities = grouping.identities([(result.settings, result.checksums, result.data) for result in results])
    groups: dict[tuple, dict[int, Result]] = defaultdict(dict)
    firsts: dict[tuple, grouping.Identity] = {}
    for result, own in zip(results, identities, strict=True):
        firsts.setdefault(key := tuple((own.problem | own.method).items()), own)
        seeds, seed = groups[key], result.settings.run.seed
        if seed in seeds:
            raise CoveyError(
                f"{seeds[seed].path} and {result.path} have the same settings and seed, so they are not two samples. "
                "Leave one out."
            )
        seeds[seed] = result
    runs = [list(seeds.values()) for seeds in groups.values()]
    settings, shared = [first.settings for first, *_ in runs], list(firsts.values())
    named = zip(grouping.method_names(shared), grouping.problem_names(shared), runs, strict=True)
    cells = [Cell(method, budget, changes, own) for (method, budget), changes, own in named]
    tasks, changes = [*TASKS, *sorted(x.task.name for x in settings)], ["", *(cell.changes for cell in cells)]
    algos = [*ALGORITHMS, *sorted({x.method for x in settings} - set(ACTOR.built_in)), *ACTOR.built_in]

    def place(cell: Cell) -> tuple:
        problem = tasks.index(cell.task.name), changes.index(cell.changes)
        return *problem, algos.index(cell.settings.method), sorted(cell.settings.run.sides)

    return sorted(cells, key=place)


def by_problem(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    return {problem: [x for x in cells if x.problem == problem] for problem in dict.fromkeys(x.problem for x in cells)}


def differences(cells: Sequence[Cell]) -> list[tuple[Cell, Cell, Difference]]:
    """Each method's paired difference from the best in one problem, if their runs kept each episode's score."""
    scores = [(cell, [x.per_episode.get(cell.task.headline, ()) for x in cell.results]) for cell in cells]
    scores = [(cell, runs) for cell, runs in scores if all(map(len, runs))]
    if len(scores) < 2:
        return []
    (best, of_best), *others = sorted(scores, key=lambda x: -x[0].sign * x[0].each("score").mean())

    def from_best(runs: list) -> Difference:
        shared = min(map(len, [*runs, *of_best]))
        return paired_difference(*(np.array([x[:shared] for x in own]) for own in (runs, of_best)))

    return [(cell, best, from_best(runs)) for cell, runs in others]


def overall(cells: Sequence[Cell]) -> dict[str, Overall]:
    """Each method's score across the tasks that it has under the published rules.

    Those rules leave some of the world's settings free, and worlds that differ in them are kept apart.
    """
    methods, scores = defaultdict(list), {}
    for cell in (cell for cell in cells if published.comparable(cell.env)):
        world = [word for word in cell.changes.split(", ") if word.startswith("world.")]
        methods[", ".join([cell.method, *world])].append(cell)
    for method, own in methods.items():
        tasks, episodes = [cell.scaled_scores() for cell in own], min(cell.results[0].episodes for cell in own)
        scores[method] = Overall(own, float(interquartile_mean([x[:, 0] for x in tasks])), interval(tasks, episodes))
    return scores
