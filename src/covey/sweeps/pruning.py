"""How a worker ends a search's run early.

Optuna's pruners need a storage that every worker shares. Here the median stopping rule travels with the work item.
"""

import signal
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from covey.training.loop import Progress

QUARTERS = 4  # a trial is evaluated after each
JUDGED = (1, 2)  # the quarters after which it may be stopped. Later, too little time would be saved


@dataclass
class Pruner:
    """A run's progress function. Its times are `time.time()`, which a cluster's hosts share."""

    deadline: float  # at which any run is saved, and left for a later search to resume
    quarter: int = 0  # in training steps, or 0 for a run that is never stopped early
    metric: str = ""
    sign: int = 1
    medians: tuple[float | None, ...] = ()  # of the earlier trials' scores, for each of `JUDGED`
    confirm_by: float = 0.0
    repeats: int = 0  # the number of runs in a row that confirming it would take

    def __post_init__(self) -> None:
        self._first: Progress | None = None

    def __call__(self, update: "Progress") -> None:
        first = self._first = self._first or update
        if time.time() > self.deadline and update.steps < update.total:
            signal.raise_signal(signal.SIGTERM)
        elif update.evaluation and self.quarter and (quarter := update.steps // self.quarter) in JUDGED:
            median = self.medians[JUDGED.index(quarter)]
            hopeless = median is not None and self.sign * update.evaluation[self.metric] < self.sign * median
            step_seconds = (update.seconds - first.seconds) / max(update.steps - first.steps, 1)
            steps_to_come = (1 + self.repeats) * update.total - update.steps
            if hopeless or time.time() + step_seconds * steps_to_come > self.confirm_by:
                update.stop()
