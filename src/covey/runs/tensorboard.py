"""Training's log, for TensorBoard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from covey.errors import require_extra
from covey.training.loop import LogRow

require_extra("tensorboardX", "tensorboard")

from tensorboardX import SummaryWriter

FLUSH_SECONDS = 5


@contextmanager
def logger(folder: Path, earlier: Sequence[LogRow]) -> Iterator[Callable[[LogRow], None]]:
    """The `earlier` rows are written again, since a run that was killed has logged more or less than it saved."""
    for events in folder.glob("events.out.tfevents.*"):
        events.unlink()
    # The path is absolute, because tensorboardX would read a colon in a relative one as a cloud storage prefix.
    with SummaryWriter(str(folder.resolve()), flush_secs=FLUSH_SECONDS) as writer:

        def log(update: LogRow) -> None:
            groups = {"scores": update.scores, "diagnostics": update.diagnostics, "eval": update.evaluation}
            for group, figures in groups.items():
                for name, value in figures.items():
                    writer.add_scalar(f"{group}/{name}", value, update.steps)

        for update in earlier:
            log(update)
        yield log
