"""Recording the calls of an export's functions. A dry run may load this on Python 3.10, without Covey."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

# The functions that are compared with Covey's, and the names of their results.
CHECKED = {
    "begin_parking": ["state"],
    "park": ["commands", "state", "parked"],
    "begin": ["episode"],
    "decide": ["episode", "actions", "goals", "loop"],
    "control": ["commands", "loop", "expected"],
    "apply_rules": ["episode", "over"],
}

# For each function, stacked over its calls: the call's number and time step, its arguments, and its results.
Calls = dict[str, list[np.ndarray]]


class Recorder:
    """Its `experiment` is the given one, recorded. `after` may change a function's results."""

    def __init__(self, experiment: Any, after: Callable[[str, tuple], tuple] = lambda _, results: results) -> None:
        self.steps, self._rows, self._count = 0, {}, 0

        def recorded(name: str) -> Callable[..., tuple]:
            def call(*arguments: Any) -> tuple:
                self.steps, self._count = self.steps + (name == "decide"), self._count + 1
                results = getattr(experiment, name)(*arguments)
                arrays = [x for part in (*arguments, *results) for x in (part if isinstance(part, list) else [part])]
                self._rows.setdefault(name, []).append([(self._count, self.steps), *arrays])
                return after(name, results)

            return call

        self.experiment = replace(experiment, **{x: recorded(x) for x in CHECKED if getattr(experiment, x, None)})

    @property
    def calls(self) -> Calls:
        return {name: [np.array(column) for column in zip(*rows, strict=True)] for name, rows in self._rows.items()}
