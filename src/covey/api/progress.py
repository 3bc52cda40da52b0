"""Showing the stages of a job and the progress of training: in a terminal, in a log or in a notebook."""

import time
from collections import deque
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from rich import get_console
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from covey import stages

if TYPE_CHECKING:  # every command has a display, and some never load JAX
    from covey.training.loop import Progress

QUIET_SECONDS = 5.0  # so that a quick command, or a mistake, prints nothing more
LINES_IN_A_LOG = 10
RECENT_UPDATES = 20
REFRESHES_PER_SECOND = 4


def training_display(stage: str) -> "Display":
    return NotebookDisplay(stage) if get_console().is_jupyter else Display(stage)


class Display(Live):
    """A bar on standard error if that is a terminal, and otherwise a few plain lines.

    With `plain`, a terminal gets the lines too, which leaves it free for the job's own output.
    """

    def __init__(self, stage: str, plain: bool = False) -> None:
        self._recent: deque[Progress] = deque(maxlen=RECENT_UPDATES)
        self._text, self._score, self._evaluation, self._lines = "", "", "", 0
        self._begin(stage)
        verbatim: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False, "soft_wrap": True}
        console = Console(stderr=True, force_terminal=False if plain else None, force_jupyter=False, **verbatim)
        super().__init__(
            console=console,
            transient=True,
            refresh_per_second=REFRESHES_PER_SECOND,
            redirect_stdout=console.is_interactive,
        )

    def __enter__(self) -> Self:
        stages.begin("")  # silences the display around this one
        self._token = stages.LISTENER.set(self._begin)
        self.start(refresh=True)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        stages.LISTENER.reset(self._token)
        self.stop()

    def show(self, update: "Progress") -> None:
        """Training's `progress` function."""
        self._recent.append(update)
        self._text = self._describe(update)
        self._begin("Scoring, drawing and exporting" if update.steps == update.total else "")
        if update.steps == update.total:
            self._print(self._text)
        elif not self.console.is_interactive and update.steps * LINES_IN_A_LOG >= self._lines * update.total:
            self._lines = update.steps * LINES_IN_A_LOG // update.total + 1
            self._print(self._text)

    def get_renderable(self) -> Table:
        share = self._recent[-1].steps / self._recent[-1].total if self._recent else 0
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(1, share, width=16, pulse=bool(self._stage)), Text(self._stage or self._text))
        return row

    def refresh(self) -> None:
        """Rich's thread calls this. Rich draws nothing in a log, so there a slow stage is named as its time doubles."""
        if self.console.is_interactive:
            super().refresh()
        elif (seconds := time.monotonic() - self._began) >= self._due and (stage := self._stage):
            self._due = 2 * seconds
            self._print(f"{stage} ({seconds:,.0f} s so far)")

    def _begin(self, stage: str) -> None:
        self._began, self._due, self._stage = time.monotonic(), QUIET_SECONDS, stage

    def _print(self, line: str) -> None:
        self.console.print(line)

    def _describe(self, update: "Progress") -> str:
        """The share that is done, and the headline metric, the speed and the time left over the recent updates."""
        if update.steps == update.total:
            return f"Trained for {update.total:,} steps in {update.seconds:.0f} s."
        if episodes := sum(row.episodes for row in self._recent):
            headline = next(name for row in self._recent for name in row.scores)
            total = sum(row.scores.get(headline, 0) * row.episodes for row in self._recent)
            self._score = f"  {headline} {total / episodes:.2f}"
        if update.evaluation:
            self._evaluation = f"  evaluation {next(iter(update.evaluation.values())):.2f}"
        text = f"{update.steps / update.total:4.0%}{self._score}{self._evaluation}"
        if (oldest := self._recent[0]) is not update:
            rate = (update.steps - oldest.steps) / (update.seconds - oldest.seconds)
            minutes, seconds = divmod(round((update.total - update.steps) / rate), 60)
            text += f"  {rate:,.0f} steps/s  {minutes}:{seconds:02} left"
        return text


class NotebookDisplay(Display):
    """The bar as one output that is replaced in place. Rich's own way of replacing it needs ipywidgets."""

    def __init__(self, stage: str) -> None:
        super().__init__(stage, plain=True)
        self._output = import_module("IPython.display").display(self.get_renderable(), display_id=True)

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        self._stage, self._text = "", "Stopped." if error else self._text or "There was nothing left to train."
        super().__exit__(error)

    def refresh(self) -> None:
        self._output.update(self.get_renderable())

    def _print(self, line: str) -> None:
        """The bar shows every line, and stays after training."""
