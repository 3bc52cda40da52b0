"""The time that a script sees: it passes with the ticks, so nothing waits and a seed gives the same run again."""

import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from covey.sim.robots import TICK
from covey.testbeds.robotarium.constants import TESTBED_SECONDS
from covey.testbeds.robotarium.runner import workers

READING = 1e-4  # each reading takes this long, so that a loop which waits for the clock ends
REAL_SLEEP = 0.1  # at most, of a sleep in a loop that waits for another process
EPOCH = 1_700_000_000

# These wait for threads or other processes, or read the clock more often when a trial is drawn.
_REAL_TIME = (
    *sys.stdlib_module_names,
    "covey.native",
    "covey.testbeds.robotarium.rps",
    "filelock",
    "matplotlib.cbook",
    "tqdm",
)


class Clock:
    """Each experiment has the testbed's time limit to itself. Time counts against the latest to be made or stepped."""

    def __init__(self, seed: int, expire: Callable[[], object]) -> None:
        self.now = self._last_step = 0.0
        self._epoch = EPOCH + seed * 1000 % 10**9  # a script that seeds itself from the time still gets many starts
        self._expire, self._slept = expire, False
        self.experiment: int | None = None
        self._deadline: float = TESTBED_SECONDS
        self._time_left: dict[int | None, float] = {}
        self._sleep, self._perf_counter = time.sleep, time.perf_counter

    def install(self) -> None:
        readings = {
            "time": lambda: self._epoch + self._read(),
            "monotonic": self._read,
            "perf_counter": lambda: self._perf_counter() + self.now,  # scripts time their own code with it
        }
        for name, reading in readings.items():
            _replace(name, reading)
            _replace(f"{name}_ns", lambda reading=reading: round(reading() * 1e9))
        _replace("sleep", self.sleep)

    def turn_to(self, experiment: int | None) -> None:
        self._time_left[self.experiment] = self._deadline - self.now
        self.experiment, self._deadline = experiment, self.now + self._time_left.get(experiment, TESTBED_SECONDS)

    def step(self, experiment: int) -> None:
        """A step returns one tick after the one before it, or at once if that time has passed."""
        if experiment != self.experiment:
            self.turn_to(experiment)
        self.now = self._last_step = max(self.now, self._last_step + TICK)
        self._slept = False
        if self.now > self._deadline:
            self._expire()

    def sleep(self, seconds: float) -> None:
        if not seconds >= 0 or threading.current_thread() is not threading.main_thread():
            self._sleep(seconds)  # which raises the usual error, or keeps a background thread from spinning
            return
        if self._slept and workers.exist():
            self._sleep(min(seconds, REAL_SLEEP))
        self._slept = True
        self._pass(seconds)

    def _read(self) -> float:
        self._pass(READING if threading.current_thread() is threading.main_thread() else 0)
        return self.now

    def _pass(self, seconds: float) -> None:
        self.now += float(seconds)
        if self.now > self._deadline:
            self._expire()


@cache
def _keeps_real_time(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in _REAL_TIME)


def _replace(name: str, simulated: Callable[..., Any]) -> None:
    real = getattr(time, name)

    class Either:  # not a function, which would become a method of any class that keeps it
        def __call__(self, *arguments: float) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            return (real if _keeps_real_time(caller) else simulated)(*arguments)

    setattr(time, name, Either())
