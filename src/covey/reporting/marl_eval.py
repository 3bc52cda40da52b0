"""The runs of a report in the JSON format of marl-eval (Gorsane et al., 2022).

It needs the same methods, runs, logged steps and metrics for every task of an environment. Its steps are
evaluations, so training episodes never go into it.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey.reporting.comparison import Cell, Result

ENVIRONMENT = "covey"
OPENINGS = (b'{"covey": {', b'{"covey/')  # the first bytes of such a file
Table = Mapping[str, Mapping[str, Cell]]  # by problem and then by method


def as_json(cells: Sequence[Cell]) -> str:
    """One environment has the methods that every task has. A task with more also gets an environment of its own."""
    table: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        table[cell.problem.replace(",", ";")][cell.method.replace(",", ";")] = cell  # marl-eval refuses a comma
    shared = [method for method in next(iter(table.values())) if all(method in row for row in table.values())]
    common = {task: {method: row[method] for method in shared} for task, row in table.items()}
    tables = {ENVIRONMENT: common} if shared else {}
    tables |= {f"{ENVIRONMENT}/{task}": {task: row} for task, row in table.items() if len(row) > len(shared)}
    return json.dumps({name: _environment(own) for name, own in tables.items()}) + "\n"


def _environment(table: Table) -> dict[str, Any]:
    trained = [cell for row in table.values() for cell in row.values() if not cell.scripted]
    seeds = min((len(cell.results) for cell in trained), default=1)
    results = [result for cell in trained for result in cell.results[:seeds]]
    points = min((len(result.greedy_curve) for result in results), default=0)
    # marl-eval averages the intervals between logged steps, so a scripted actor must not bring in a zero.
    usual_steps = round(np.mean([result.steps for result in results])) if results else 0

    def runs(cell: Cell) -> dict[str, Any]:
        chosen = cell.results[:1] * seeds if cell.scripted else cell.results[:seeds]
        return {f"run_{i}": _run(x, cell.sign, x.steps or usual_steps, points) for i, x in enumerate(chosen, 1)}

    return {task: {method: runs(cell) for method, cell in row.items()} for task, row in table.items()}


def _run(result: Result, sign: int, steps: int, points: int) -> dict[str, Any]:
    """One run's entry, with `points` of its evaluations, evenly spread. Without any, its final one stands for each."""

    def metrics(score: float, episode_return: float) -> dict[str, list[float]]:
        return {"score": [sign * float(score)], "return": [float(episode_return)]}

    final, count, curve = (result.score, result.episode_return.mean), max(points, 1), result.greedy_curve
    if points and len(curve):
        rows = curve[np.arange(1, count + 1) * len(curve) // count - 1][:, [0, 2, 3]]
    else:
        rows = [(steps * i / count, *final) for i in range(1, count + 1)]
    logs = {f"step_{i}": {"step_count": round(step), **metrics(*row)} for i, (step, *row) in enumerate(rows, 1)}
    return logs | {"absolute_metrics": metrics(*final)}
