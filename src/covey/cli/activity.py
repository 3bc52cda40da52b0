"""Saying on standard error what a command is doing, once it has taken a while."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from covey import stages

QUIET_SECONDS = 5.0  # so that a quick command, or a mistake, prints nothing more


class _Announcer(logging.Handler):
    """Names the latest stage after `QUIET_SECONDS`, and again whenever the time that it has taken doubles."""

    def __init__(self) -> None:
        super().__init__()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.stop()
        if stage := record.getMessage():
            self._thread = threading.Thread(target=self._announce, args=(stage,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread and self._thread.is_alive():
            self._thread.join()
        self._stopped.clear()

    def _announce(self, stage: str) -> None:
        began = time.monotonic()
        while not self._stopped.wait(max(QUIET_SECONDS, time.monotonic() - began)):
            print(f"{stage} ({time.monotonic() - began:,.0f} s so far)", file=sys.stderr, flush=True)


@contextmanager
def announced(first: str) -> Iterator[None]:
    """Announce this stage, and those that the work in the block goes on to."""
    announcer, level = _Announcer(), stages.LOG.level
    stages.LOG.addHandler(announcer)
    stages.LOG.setLevel(logging.INFO)
    try:
        stages.begin(first)
        yield
    finally:
        stages.LOG.removeHandler(announcer)
        stages.LOG.setLevel(level)
        announcer.stop()
