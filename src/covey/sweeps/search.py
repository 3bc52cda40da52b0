"""A search for better settings: its trials, and then the runs on fresh seeds that test the best of them."""

import json
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from covey import stages
from covey.actors.actor import Actor
from covey.config.registry import Registry
from covey.config.settings import RUNTIME_KEYS, TrainingSettings
from covey.errors import CoveyError
from covey.evaluation.baselines import criterion
from covey.evaluation.episodes import MAX_SEED
from covey.evaluation.scoring import BATCH
from covey.evaluation.statistics import INTERVAL_SEEDS, Runs
from covey.runs import damage, files, folder, identity, writing
from covey.sweeps import pools
from covey.sweeps.pruning import JUDGED, QUARTERS, Pruner
from covey.sweeps.space import Space, Trial, proposals
from covey.sweeps.sweep import work_item
from covey.training import memory

STATE, TRIALS, CONFIRMATION = "search.json", "trials", "confirmation"
SEEDS = INTERVAL_SEEDS  # on which the best trial and the default are trained again
MEDIAN_TRIALS = 3  # the fewest whose median can stop another
MAX_FAILURES = 4  # before any trial has succeeded
TRIALS_IN_PROCESS = 16  # sharing a process saves its start, but its compiled programs pile up
START_SECONDS, MARGIN = 6.0, 1.2  # a new process's imports and scoring, and an allowance on measured times
POLL_SECONDS, GRACE_SECONDS = 5.0, 60.0  # the second is for runs to be saved after the deadline


class Job(NamedTuple):
    path: Path
    keys: dict[str, Any]  # its settings that differ from the default's
    pruner: Pruner
    ended: Callable[[str | None], object]  # which is given the reason if it failed
    family: str = ""


def objective(settings: TrainingSettings) -> tuple[str, int]:
    """The metric that a search improves, and -1 if lower is better."""
    side, *others = settings.own_sides().values()
    if others:
        raise CoveyError(
            "A score in self-play does not show which settings are better, because the opponents differ too. "
            f"Give every side but one a fixed actor, as in --side {others[0].name}=expert."
        )
    return criterion(side)


@dataclass
class Search:
    home: Path
    registry: Registry
    trust: bool
    resolve: Callable[[dict[str, Any]], tuple[Any, Actor | None]]  # a run's settings and first weights, from its keys
    space: Space
    progress: Callable[[Trial], object] | None = None
    trials: list[Trial] = field(default_factory=list)
    failed: set[Path] = field(default_factory=set)  # among the runs on fresh seeds

    def __post_init__(self) -> None:
        self._began, self._deadline = time.time(), 0.0
        self.default, start = self.resolve({})
        self.metric, self.sign = objective(self.default)
        keys = self.default.as_keys() | identity.of_new(self.default, start) | identity.data(self.default)
        keys |= {f"the range of {key}": repr(values) for key, values in self.space.items()}
        self._identity = json.loads(json.dumps({key: x for key, x in keys.items() if key not in RUNTIME_KEYS}))

    def open(self, seconds: float, began: float) -> None:
        """Read the folder's earlier trials, whose time counts towards `seconds`."""
        self._began, self.trials = began, [Trial(0, {key: self.default.as_keys()[key] for key in self.space})]
        if (path := self.home / STATE).exists():
            stored = folder.read_json(path)
            with damage.reading(path):
                before, now = stored["identity"], self._identity
                changed = [key for key in before | now if before.get(key) != now.get(key)]
            if changed:
                raise CoveyError(f"{self.home} holds a search that differs in {changed[0]}. Choose another --out.")
            with damage.reading(path):
                self._began -= float(stored["seconds"])
                rows = [({key: x["values"][key] for key in self.space}, x["error"]) for x in stored["trials"]]
                self.trials = [Trial(number, *row) for number, row in enumerate(rows)] or self.trials
        elif any(not entry.name.startswith(".") for entry in self.home.iterdir()):
            raise CoveyError(f"{self.home} is not empty, and holds no search. Choose another --out.")
        for trial in self.trials:
            self._read(trial)
        if all(trial.score is None for trial in self.trials):  # the cause may have been mended, so all are tried again
            self._began, self.trials = began, [Trial(trial.number, trial.values) for trial in self.trials]
        self._deadline = self._began + seconds
        self._save()

    def run(self, executor: Executor, workers: Callable[[], int]) -> None:
        try:
            # The default's fresh seeds keep the workers busy while the last trials end.
            self._train(executor, workers, chain(self._trial_jobs(workers), self._confirmation_jobs(best=False)))
            self._require_success(failures=1)
            self._train(executor, workers, self._confirmation_jobs(best=True))
        finally:
            self._save()

    @property
    def best(self) -> Trial | None:
        """Among the trials of full length. A tie goes to the earliest."""
        whole = [trial for trial in self.trials if trial.score is not None and not trial.stopped_early]
        return max(whole, key=lambda trial: self.sign * (trial.score or 0), default=None)

    def confirmation(self, trial: Trial) -> dict[int, Path]:
        """A trial's runs on fresh seeds."""
        seeds = [(self.default.run.seed + offset) % (MAX_SEED + 1) for offset in range(1, SEEDS + 1)]
        return {seed: self.home / CONFIRMATION / f"trial{trial.number}-seed{seed}" for seed in seeds}

    def confirmed_scores(self, trial: Trial) -> Runs:
        """Their final evaluations, whose episodes no trial was judged on. A run that has none is NaN."""
        paths = self.confirmation(trial).values()
        found = [folder.finished(x) and folder.read_evaluations(x, self.default)[0].metrics[self.metric] for x in paths]
        return np.array([estimate or (np.nan, np.nan) for estimate in found])

    def _train(self, executor: Executor, workers: Callable[[], int], jobs: Iterator[Job]) -> None:
        """Jobs are made as late as possible, but one always waits, so that a worker's process is kept."""
        running: dict[Future, Job] = {}
        submit: Callable[..., Future] = executor.submit
        priorities = count(0, -1)
        while time.time() < self._deadline + GRACE_SECONDS:
            for job in islice(jobs, max(workers() + 1 - len(running), 0) if time.time() < self._deadline else 0):
                running[submit(pools.run_item, self._item(job), priority=next(priorities))] = job
            if not running:
                return
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                if folder.finished((job := running.pop(future)).path):
                    job.ended(None)
                elif time.time() < self._deadline:  # later, it was only saved
                    job.ended(pools.failure_of(future) or "Its process left it unfinished.")
            self._save()
            self._require_success(MAX_FAILURES)

    def _item(self, job: Job) -> pools.WorkItem:
        """The folder is made here, where a side's Python file is known. Once it has loaded, the worker may trust it."""
        settings, start = self.resolve(job.keys)
        if not folder.is_run(job.path):
            with writing.begin(job.path, settings, start):
                pass
        if settings.fixed:
            folder.load_settings(self.registry, job.path, self.trust)
        item = work_item({job.path: settings}, self.home, trust=bool(settings.fixed))
        return {**item, "pruner": asdict(job.pruner), "family": job.family}

    def _trial_jobs(self, workers: Callable[[], int]) -> Iterator[Job]:
        stages.begin("Training the trials")
        yield from (self._trial_job(x, workers()) for x in list(self.trials) if x.score is None and not x.error)
        while self._has_time(workers()) and (values := self._proposal()):
            self.trials.append(trial := Trial(len(self.trials), values))
            self._save()
            yield self._trial_job(trial, workers())

    def _proposal(self) -> dict[str, Any] | None:
        for values in proposals(self.space, self.trials, self.sign, self.default.run.seed):
            with suppress(CoveyError):  # values that are valid alone may not be together
                memory.require(self.resolve(values)[0].memory())
                return values
        return None

    def _has_time(self, workers: int) -> bool:
        """Whether one more trial can wait its turn, and train, and leave enough for the runs on fresh seeds."""
        if not (best := self.best):
            return True
        needed = _seconds(self.trials[0], SEEDS / workers) + _seconds(best, math.ceil(SEEDS / workers))
        return time.time() + needed + _seconds(best, 1 + 1 / workers) < self._deadline

    def _trial_job(self, trial: Trial, workers: int) -> Job:
        scores = [[x.quarters[quarter] for x in self.trials if quarter in x.quarters] for quarter in JUDGED]
        pruner = Pruner(
            self._deadline,
            quarter=self._quarter if trial.number else 0,
            metric=self.metric,
            sign=self.sign,
            medians=tuple(median(own) if len(own) >= MEDIAN_TRIALS else None for own in scores),
            confirm_by=self._deadline - _seconds(self.trials[0], SEEDS / workers),
            repeats=math.ceil(SEEDS / workers),
        )
        keys = {"run.eval_every": self._quarter, "run.eval_episodes": min(self.default.run.eval_episodes, BATCH)}
        family = f"trials {trial.number // TRIALS_IN_PROCESS}"
        return Job(self._path(trial), trial.values | keys, pruner, partial(self._trial_ended, trial), family)

    def _confirmation_jobs(self, best: bool) -> Iterator[Job]:
        """The default's runs that are still to do, and with `best` those of the best trial."""
        if (winner := self.best) and winner.number:
            stages.begin("Training the best trial and the default on fresh seeds")
            for trial in [winner, self.trials[0]] if best else [self.trials[0]]:
                for seed, path in self.confirmation(trial).items():
                    if not (folder.finished(path) or path in self.failed):
                        keys, ended = trial.values | {"run.seed": seed}, partial(self._confirmation_ended, path)
                        yield Job(path, keys, Pruner(self._deadline), ended)

    def _trial_ended(self, trial: Trial, error: str | None) -> None:
        trial.error = error
        self._read(trial)
        if self.progress:
            self.progress(trial)

    def _confirmation_ended(self, path: Path, error: str | None) -> None:
        if error:
            self.failed.add(path)

    def _require_success(self, failures: int) -> None:
        errors = [trial.error for trial in self.trials if trial.error]
        if len(errors) >= failures and all(trial.score is None for trial in self.trials):
            raise CoveyError(f"Every run that has ended has failed ({len(errors)} so far). The first said: {errors[0]}")

    @property
    def _quarter(self) -> int:
        return math.ceil(self.default.run.steps / QUARTERS)

    def _path(self, trial: Trial) -> Path:
        return self.home / TRIALS / str(trial.number)

    def _read(self, trial: Trial) -> None:
        if folder.finished(path := self._path(trial)):
            log = folder.read_history(path)
            with damage.reading(path / folder.METRICS):
                scores, seconds = log[folder.EVAL + self.metric], log["seconds"]
                due = np.isfinite(scores)
                trial.quarters = {
                    int(x // self._quarter): float(y) for x, y in zip(log["steps"][due], scores[due], strict=True)
                }
                trial.score, trial.stopped_early = float(scores[due][-1]), folder.stopped_early(path)
                each = np.sort(np.diff(seconds))[:-1]  # without the slowest update, which in a resumed run compiled
                trial.compile_seconds, trial.train_seconds = float(seconds[0]), float(each.sum())

    def _save(self) -> None:
        trials = [
            {name: getattr(x, name) for name in ("values", "score", "stopped_early", "error")} for x in self.trials
        ]
        state = {"seconds": round(time.time() - self._began, 1), "trials": trials, "identity": self._identity}
        files.write(self.home / STATE, json.dumps(state, indent=2) + "\n")


def _seconds(trial: Trial, runs: float) -> float:
    """The time for this many runs in a row with a trial's settings, which are compiled once."""
    return MARGIN * (START_SECONDS + trial.compile_seconds + runs * trial.train_seconds)
