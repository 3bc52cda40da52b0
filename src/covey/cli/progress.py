"""The training bar, on standard error."""

from collections import deque
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from covey import stages
from covey.training import loop

LINES_IN_A_LOG = 10
RECENT_UPDATES = 20


class TrainingBar:
    """A live bar on a terminal, and a few plain lines anywhere else."""

    def __init__(self, stage: str) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        columns = SpinnerColumn(), BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
        live = self._console.is_interactive
        self._bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=4, disable=not live)
        self._row = self._bar.add_task(stage, total=None)
        self._begin(stage)
        self._recent: deque[loop.Progress] = deque(maxlen=RECENT_UPDATES)
        self._score = ""
        self._lines = 0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _begin(self, stage: str) -> None:
        """Announce the stage, unless a live bar already shows it."""
        stages.begin(stage.capitalize() if self._bar.disable else "")

    def show(self, update: loop.Progress) -> None:
        if not self._recent:
            self._begin("")
        self._recent.append(update)
        if episodes := sum(row.episodes for row in self._recent):
            headline = next(name for row in self._recent for name in row.scores)
            total = sum(row.scores.get(headline, 0) * row.episodes for row in self._recent)
            self._score = f"  {headline} {total / episodes:.2f}"
        text = f"{update.steps / update.total:4.0%}{self._score}"
        if (oldest := self._recent[0]) is not update:
            rate = (update.steps - oldest.steps) / (update.seconds - oldest.seconds)
            minutes, seconds = divmod(round((update.total - update.steps) / rate), 60)
            text += f"  {rate:,.0f} steps/s  {minutes}:{seconds:02} left"

        if update.steps == update.total:
            self._console.print(f"Trained for {update.total:,} steps in {update.seconds:.0f} s.")
            self._begin(stage := "scoring, drawing and exporting")
            self._bar.reset(self._row, description=stage)
            self._bar.update(self._row, total=update.total + 1, completed=update.total)
        elif not self._bar.disable:
            self._bar.update(self._row, description=text, total=update.total, completed=update.steps)
        elif update.steps * LINES_IN_A_LOG >= self._lines * update.total:
            self._lines = update.steps * LINES_IN_A_LOG // update.total + 1
            self._console.print(text)
