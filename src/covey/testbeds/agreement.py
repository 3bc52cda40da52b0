"""Checking that the calls which exported code made in a dry run gave what JAX gives."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from covey.codegen.agreement import Reference
from covey.errors import CoveyError
from covey.testbeds.calls import CHECKED, Calls
from covey.testbeds.program import ControlProgram

REPORTED_FIRST = ("for actions", "for commands", ".step.reward", ".step.metrics")  # in preference to any state

Result = TypeVar("Result")


def with_references(program: ControlProgram, dry_run: Callable[[], Result]) -> tuple[Result, dict[str, Reference]]:
    """JAX compiles the program's functions during the dry run."""
    with ThreadPoolExecutor(1) as pool:
        compiling = {
            name: pool.submit(Reference, function, examples, CHECKED[name])
            for function, examples in program.examples.items()
            if (name := function.__name__) in CHECKED
        }
        result = dry_run()
    return result, {name: future.result() for name, future in compiling.items()}


@np.errstate(all="ignore")
def check_agreement(references: Mapping[str, Reference], calls: Calls, conditions: str = "") -> None:
    """Raises at the first action, command, reward, metric, observation or state in which the exported code differs."""
    suspects = [
        (tuple(when[index]), name, row, expected)
        for name, (when, *columns) in calls.items()
        for index, row, expected in references[name].mismatches(columns)
    ]
    for (_, step), name, row, expected in sorted(suspects, key=lambda suspect: suspect[0]):
        if differences := references[name].differences(row, expected):
            difference = max(differences, key=lambda text: any(words in text for words in REPORTED_FIRST))
            when = f"At time step {step}" if step else "At the start"
            raise CoveyError(
                f"The script does not do what Covey does. {when}{conditions}, {difference}, from the same poses and "
                "state. Write that part of the task or network with other operations, and report the difference as a "
                "bug."
            )
