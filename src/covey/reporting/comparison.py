"""Run folders, gathered into cells: the seeds of one method on one problem."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from covey.actors.scripted import Scripted
from covey.algorithms import ALGORITHMS
from covey.config.data_files import Checksums
from covey.config.registry import ACTOR, Registry
from covey.config.settings import Settings
from covey.env import Env
from covey.errors import CoveyError
from covey.evaluation import published
from covey.evaluation.statistics import INTERVAL_SEEDS, Estimate, Runs, interquartile_mean, interval
from covey.reporting import grouping
from covey.runs import damage, folder, identity
from covey.tasks import TASKS, Task
from covey.tasks.declarations import Benchmark


@dataclass(frozen=True)
class Result:
    path: Path
    settings: Settings
    checksums: Checksums  # of the code, opponents and first weights that its settings name
    data: Checksums  # of the files that its code read
    metrics: dict[str, Estimate]
    episode_return: Estimate
    diversity: Estimate | None
    parameters: int
    episodes: int
    violations: int  # episodes with one, summed over the kinds of violation
    steps: int
    seconds: float
    curve: Float[np.ndarray, "updates 4"]  # steps, seconds, the headline metric and the return, where episodes ended
    trials: dict[str, "Result"] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return self.metrics[self.settings.task.headline].mean

    @classmethod
    def read(cls, registry: Registry, path: Path, trust: bool = False) -> "Result":
        folder.refuse_part(path)
        return cls.of(path, folder.load_settings(registry, path, trust))

    @classmethod
    def of(cls, path: Path, settings: Settings) -> "Result":
        headline = settings.task.headline
        manifest, final = (folder.read_json(path / name) for name in (folder.MANIFEST, folder.EVALUATION))
        with damage.reading(path / folder.MANIFEST):
            cost = int(manifest["steps"]), float(manifest["seconds"])
        with damage.reading(path / folder.EVALUATION):
            figures = _figures(final, headline)
            trials = {trial: _figures(final["trials"][trial], headline) for trial in settings.run.trials}
        training = *cost, _curve(path, headline)
        run = path, settings, identity.of_stored(path, settings), folder.recorded(path, "data")
        others = {trial: Result(*run, *found, *training) for trial, found in trials.items()}
        return cls(*run, *figures, *training, others)


def _curve(path: Path, headline: str) -> Float[np.ndarray, "updates 4"]:
    if not ((path / folder.METRICS).exists() and (log := folder.read_history(path))):  # shipped policies have none
        return np.zeros((0, 4))
    with damage.reading(path / folder.METRICS):
        returns = log.get("return", np.full_like(log[headline], np.nan))
        return np.column_stack([log["steps"], log["seconds"], log[headline], returns])[~np.isnan(log[headline])]


def _figures(
    stored: dict[str, Any], headline: str
) -> tuple[dict[str, Estimate], Estimate, Estimate | None, int, int, int]:
    def estimate(figure: dict[str, Any]) -> Estimate:
        return Estimate(float(figure["mean"]), float(figure["sem"]))

    return (
        {name: estimate(stored["metrics"][name]) for name in (headline, *stored["metrics"])},
        estimate(stored["return"]),
        estimate(stored["diversity"]) if stored.get("diversity") else None,
        int(stored["parameters"]),
        int(stored["episodes"]),
        sum(int(count) for count in dict(stored["violations"]).values()),
    )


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
    def env(self) -> Env:
        """The environment in which it was scored. A scripted actor may bring its own kind of actions."""
        env, scripted = self.settings.env, self.settings.scripted
        return Scripted.on(scripted(), env).env if scripted else env  # Constant's own `on` would play episodes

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
        return len(self.results) > 1 or bool(self.settings.scripted)

    @property
    def has_enough_seeds(self) -> bool:
        """Whether there are enough seeds for an interval."""
        return len(self.results) >= INTERVAL_SEEDS

    @property
    def metrics(self) -> dict[str, Runs]:
        """The metrics that every seed has, beginning with the headline."""
        shared = [name for name in self.results[0].metrics if all(name in x.metrics for x in self.results)]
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
