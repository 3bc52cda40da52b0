"""Ending a trial that has stopped stepping, which the simulated clock alone would never notice."""

import builtins
import faulthandler
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from covey.testbeds.robotarium.runner import workers
from covey.testbeds.robotarium.runner.outcome import STACK

POLL_SECONDS = 0.1
GRACE_SECONDS = 10

# The script has not stalled while it is in these files: the kernel is compiling, or a debugger or `input` has a prompt.
_NOT_STALLED = (
    str(Path(__file__).parents[3] / "native"),
    *(str(Path(traceback.__file__).with_name(name)) for name in ("bdb.py", "pdb.py")),
    __file__,
)
_real_input = input


def _input(prompt: object = "", /) -> str:
    """Unlike the built-in function, it shows in the stack."""
    return _real_input(prompt)


def main_stack() -> list[tuple[str, int]]:
    """The main thread's files and lines, innermost first."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return [(x.f_code.co_filename, line) for x, line in traceback.walk_stack(frame)] if frame else []


class Watchdog(threading.Thread):
    """If native code crashes, or never lets this thread run, `faulthandler` writes the stack to a file instead."""

    def __init__(self, seconds: float, folder: Path, expire: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self.fed = True
        self._seconds, self._folder, self._expire = seconds, folder, expire
        self._stopped, self._arming = False, threading.Lock()
        self._sleep = time.sleep

    def start(self) -> None:
        self._file = (self._folder / STACK).open("w")
        faulthandler.enable(self._file, all_threads=False)
        builtins.input = _input
        super().start()

    def run(self) -> None:
        waited, progress = 0.0, 0  # polls are counted, not seconds, so that a trial survives being suspended
        while waited < self._seconds and not workers.ended_trial(self._folder):
            with self._arming:
                if self._stopped:
                    return
                faulthandler.dump_traceback_later(self._seconds + GRACE_SECONDS, exit=True, file=self._file)
            self._sleep(POLL_SECONDS)
            before, progress = progress, workers.progress(self._folder)
            busy = self.fed or progress > before or any(file.startswith(_NOT_STALLED) for file, _ in main_stack())
            waited, self.fed = 0.0 if busy else waited + POLL_SECONDS, False
        if not self._stopped:
            self._expire()

    def stop(self) -> None:
        with self._arming:
            self._stopped = True
            faulthandler.cancel_dump_traceback_later()
