"""Taking run folders from their latest checkpoints to their end. A new run is one that has no checkpoint yet."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

from covey.actors.actor import Actor
from covey.config.settings import RUNTIME_KEYS, ScriptedSettings, Settings, TrainingSettings
from covey.errors import CoveyError
from covey.evaluation.episodes import MAX_SEED
from covey.evaluation.scoring import BATCH, Evaluation, compile_score, score
from covey.runs import arrays, checkpoints, folder, migrations, signals, writing
from covey.runs.arrays import Arrays
from covey.runs.checkpoints import Checkpoint
from covey.training import hosts
from covey.training.loop import Diverged, LogRow, Progress, Training
from covey.training.match import TrainState

Callback = Callable[[Progress], object]


@dataclass
class Unfinished:
    path: Path
    settings: TrainingSettings
    log: list[LogRow] = field(default_factory=list)
    stored: Arrays | None = None  # its train state, until training takes it

    @classmethod
    def open(cls, path: Path, settings: TrainingSettings) -> "Unfinished":
        run = cls(path, settings)
        if checkpoint := checkpoints.latest(path, set_aside=hosts.leading()):
            now = json.loads(json.dumps(settings.as_keys()))
            if edited := [
                key for key, value in checkpoint.settings.items() if key not in RUNTIME_KEYS and now[key] != value
            ]:
                raise CoveyError(
                    f"{', '.join(edited)} in {path / folder.SETTINGS} changed after training began. Undo the edit, or "
                    "start a new run from this one with `covey train --from`."
                )
            run.log, run.stored = checkpoint.log, checkpoint.train_state
        return run

    def first_weights(self) -> Actor | None:
        if not self.settings.run.start:
            return None
        return folder.with_weights(self.path, self.settings, folder.read_weights(self.path / folder.START))

    def restored(self, blank: TrainState) -> TrainState:
        state, self.stored = arrays.fill(blank, migrations.fitted(self.stored or {}, arrays.named(blank))), None
        if state is None:
            raise CoveyError(f"The checkpoints in {self.path} do not fit its task and network. Undo any edit to them.")
        return state

    def match(self, trained: Actor) -> Actor:
        """The trained sides and the fixed ones in the run's own environment, which may differ from that of training."""
        return folder.with_weights(self.path, self.settings, folder.weights_of(trained))

    def compile_scoring(self, untrained: Actor) -> None:
        if hosts.leading():
            compile_score(self.match(untrained), self.settings.run.eval_episodes)

    def evaluation_due(self, row: LogRow) -> bool:
        """At the first update that reaches each multiple of `run.eval_every`, and at the last."""
        every, before = self.settings.run.eval_every, self.log[-1].steps if self.log else 0
        return every > 0 and (row.steps // every > before // every or row.steps == row.total)

    def save(self, state: TrainState) -> None:
        checkpoints.save(self.path, Checkpoint(arrays.named(state), self.log, self.settings.as_keys()))
        writing.write_log(self.path, self.settings, self.log)


def evaluations(settings: Settings, match: Actor) -> tuple[Evaluation, dict[str, Evaluation]]:
    """A run's final evaluation, and those of its trials."""
    scored = partial(score, episodes=settings.run.eval_episodes, seed=0, diversity=settings.run.diversity)
    trials = {name: scored(match.on(env)) for name, env in settings.trial_envs().items()}
    return scored(match), trials


def _evaluate(settings: Settings, match: Callable[[], Actor]) -> dict[str, float]:
    """One batch, so that it shares the final evaluation's compiled program, but of other episodes."""
    evaluation = score(match(), min(settings.run.eval_episodes, BATCH), seed=MAX_SEED)
    figures = evaluation.metrics | {"return": evaluation.episode_return}
    return {name: figures[name].mean for name in (settings.task.headline, *figures)}


def _finish(path: Path, settings: Settings, match: Actor, log: list[LogRow]) -> None:
    writing.finish(path, settings, match, log, *evaluations(settings, match))


def fit(held: Mapping[Path, Settings], progress: Callback | None = None) -> None:
    """The runs differ only in their seeds, and this process has their locks. Those at one update train together.

    Runs that train together also end together, if `progress` stops one of them.
    """
    by_updates = defaultdict(list)
    for path, settings in [(path, settings) for path, settings in held.items() if not folder.finished(path)]:
        if isinstance(settings, ScriptedSettings):
            hosts.on_leader(partial(_finish, path, settings, settings.match(), []))
        else:
            by_updates[len((run := Unfinished.open(path, settings)).log)].append(run)
    for runs in by_updates.values():
        try:
            for run, trained in zip(runs, _train(runs, progress), strict=True):
                hosts.on_leader(partial(_finish, run.path, run.settings, run.match(trained), run.log))
        except CoveyError as error:
            if not (kept := checkpoints.listed(path := runs[0].path)):
                raise
            remedy = f"To carry on: {folder.to_resume(path)}"
            if isinstance(error, Diverged):
                remedy = "To start a new run from it, use `covey train --from`."
            raise CoveyError(f"{error} The last good checkpoint is {kept[-1]}. {remedy}") from error


def _train(runs: list[Unfinished], progress: Callback | None) -> list[Actor]:
    first, settings = runs[0], runs[0].settings
    with ExitStack() as stack:
        listeners = [_listeners(stack, run) for run in runs]
        starts = {run.settings.run.seed: run.first_weights() for run in runs}
        env, steps, pool = settings.training_env, settings.run.steps, settings.run.pool
        training = Training(
            env, settings.net, settings.algo, starts, steps, settings.fixed, pool, first.compile_scoring
        )
        if first.log:
            states = [run.restored(blank) for run, blank in zip(runs, training.states(), strict=True)]
            training.restore(states, len(first.log), first.log[-1].seconds)
            del states
        caught, due = stack.enter_context(signals.deferred()), 0.0  # an early checkpoint tests the disk
        ended, asked_to_end = training.done == training.updates, Event()

        def current_match(index: int) -> Actor:
            return runs[index].match(training.policies()[index])  # every host has all the weights

        while not ended:
            for index, (run, row) in enumerate(zip(runs, training.advance(), strict=True)):
                match = partial(current_match, index)
                if run.evaluation_due(row):
                    with training.untimed():
                        row = row._replace(evaluation=hosts.on_leader(partial(_evaluate, run.settings, match)))
                run.log.append(row)
                for listener in listeners[index]:
                    listener(row)
                if progress and hosts.leading():
                    Progress(*row).send(progress, match, asked_to_end.set)
            last = asked_to_end.is_set() or training.done == training.updates
            stop, overdue, ended = hosts.anywhere(bool(caught), time.monotonic() >= due, last)
            if stop or overdue or ended:
                for run, state in zip(runs, training.states(), strict=True):
                    hosts.on_leader(partial(run.save, state))
                due = time.monotonic() + settings.run.checkpoint_seconds
            if stop:
                update = first.log[-1]
                logging.getLogger("covey").warning(
                    f"Saved at training step {update.steps:,} of {update.total:,}. "
                    f"To carry on: {folder.to_resume(first.path)}"
                )
                break
        else:
            for run, earlier in zip(runs, training.earlier(), strict=True):
                hosts.on_leader(partial(writing.write_pool, run.path, run.settings, earlier))
            return training.policies()
    raise KeyboardInterrupt  # the signal came to another host, or its handler has returned


def _listeners(stack: ExitStack, run: Unfinished) -> list[Callable[[LogRow], object]]:
    if not run.settings.run.tensorboard:
        return []
    from covey.runs.tensorboard import logger

    return [stack.enter_context(logger(run.path / "tensorboard", run.log))] if hosts.leading() else []
