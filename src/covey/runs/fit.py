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
from typing import Any

from covey.actors.actor import Actor
from covey.actors.match import Sides
from covey.config.keys import dotted
from covey.config.settings import ASIDE, Settings
from covey.errors import CoveyError
from covey.evaluation.scoring import score
from covey.nets.policy import Policy
from covey.runs import arrays, checkpoints, folder, migrations, signals, writing
from covey.runs.arrays import Arrays
from covey.runs.checkpoints import Checkpoint
from covey.training import hosts
from covey.training.loop import Diverged, Progress, Training
from covey.training.update import TrainState

Callback = Callable[[Progress], object]


@dataclass
class Unfinished:
    path: Path
    settings: Settings
    log: list[Progress] = field(default_factory=list)
    stored: Arrays | None = None  # its train state, until training takes it

    @classmethod
    def open(cls, path: Path, settings: Settings) -> "Unfinished":
        run = cls(path, settings)
        if checkpoint := checkpoints.latest(path, set_aside=hosts.leading()):
            now = json.loads(json.dumps(run.keys))
            if edited := [key for key, value in checkpoint.settings.items() if key not in ASIDE and now[key] != value]:
                raise CoveyError(
                    f"{', '.join(edited)} in {path / folder.SETTINGS} changed after training began. Undo the edit, or "
                    "start a new run from this one with `covey train --from`."
                )
            run.log, run.stored = checkpoint.log, checkpoint.train_state
        return run

    @property
    def keys(self) -> dict:
        return dotted(self.settings.tables())

    def first_weights(self) -> Policy | Sides | None:
        if not self.settings.run.start:
            return None
        return folder.with_weights(self.path, self.settings, folder.read_weights(self.path / folder.START))

    def as_stored(self, trained: Any) -> Any:
        """The weights in the run's own environment, which may differ from that of its training."""
        return folder.with_weights(self.path, self.settings, arrays.named(folder.networks_of(trained)))

    def restored(self, blank: TrainState) -> TrainState:
        state, self.stored = arrays.fill(blank, migrations.fitted(self.stored or {}, arrays.named(blank))), None
        if state is None:
            raise CoveyError(f"The checkpoints in {self.path} do not fit its task and network. Undo any edit to them.")
        return state

    def save(self, state: TrainState) -> None:
        checkpoints.save(self.path, Checkpoint(arrays.named(state), self.log, self.keys))
        writing.write_log(self.path, self.settings, self.log)

    def finish(self, policy: Actor) -> None:
        settings = self.settings
        scored = partial(score, episodes=settings.run.eval_episodes, seed=0, diversity=settings.run.diversity)
        trials = {name: scored(policy.on(env)).as_dict() for name, env in settings.trial_envs().items()}
        evaluation = scored(policy).as_dict() | ({"trials": trials} if trials else {})
        writing.finish(self.path, settings, policy, self.log, evaluation)


def fit(held: Mapping[Path, Settings], progress: Callback | None = None) -> None:
    """The runs differ only in their seeds, and this process has their locks. Those at one update train together."""
    by_updates = defaultdict(list)
    for run in [Unfinished.open(path, settings) for path, settings in held.items() if not folder.finished(path)]:
        by_updates[len(run.log)].append(run)
    for runs in by_updates.values():
        try:
            for run, policy in zip(runs, _train(runs, progress), strict=True):
                hosts.on_leader(partial(run.finish, policy))
        except CoveyError as error:
            if not (kept := checkpoints.listed(path := runs[0].path)):
                raise
            remedy = f"To carry on: {folder.to_resume(path)}"
            if isinstance(error, Diverged):
                remedy = "To start a new run from it, use `covey train --from`."
            raise CoveyError(f"{error} The last good checkpoint is {kept[-1]}. {remedy}") from error


def _train(runs: list[Unfinished], progress: Callback | None) -> list[Actor]:
    first, settings = runs[0], runs[0].settings
    if settings.scripted:
        return [settings.played_by(settings.scripted())]
    with ExitStack() as stack:
        listeners = [_listeners(stack, run, progress) for run in runs]
        starts = {run.settings.run.seed: run.first_weights() for run in runs}
        training = Training(
            settings.training_env,
            settings.net,
            settings.algo,
            starts,
            settings.run.steps,
            settings.fixed,
            settings.run.pool,
        )
        if first.log:
            states = [run.restored(blank) for run, blank in zip(runs, training.states(), strict=True)]
            training.restore(states, len(first.log), first.log[-1].seconds)
            del states
        caught, due = stack.enter_context(signals.deferred()), 0.0  # an early checkpoint tests the disk
        while training.done < training.updates:
            for run, update, callbacks in zip(runs, training.advance(), listeners, strict=True):
                run.log.append(update)
                for listener in callbacks:
                    listener(update)
            stop, overdue = hosts.anywhere(bool(caught), time.monotonic() >= due)
            if stop or overdue or training.done == training.updates:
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
            return [run.as_stored(trained) for run, trained in zip(runs, training.policies(), strict=True)]
    raise KeyboardInterrupt  # the signal came to another host, or its handler has returned


def _listeners(stack: ExitStack, run: Unfinished, progress: Callback | None) -> list[Callback]:
    listeners = [progress] if progress else []
    if run.settings.run.tensorboard:
        from covey.runs.tensorboard import logger

        if hosts.leading():
            listeners.append(stack.enter_context(logger(run.path / "tensorboard", run.log)))
    return listeners if hosts.leading() else []
