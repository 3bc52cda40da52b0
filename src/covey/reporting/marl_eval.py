"""The runs of a report in the JSON format of marl-eval (Gorsane et al., 2022).

It needs the same methods, runs, logged steps and metrics for every task of an environment.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float

from covey.reporting.comparison import Cell, Result

ENVIRONMENT = "covey"
OPENINGS = (b'{"covey": {', b'{"covey/')  # the first bytes of such a file
POINTS = 20  # logged steps in a run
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
    logged = bool(results) and all(len(x.curve) and np.isfinite(x.curve).all() for x in results)
    # marl-eval averages the intervals between logged steps, so a scripted actor must not bring in a zero.
    usual_steps = round(np.mean([result.steps for result in results])) if results else 0

    def runs(cell: Cell) -> dict[str, Any]:
        chosen = cell.results[:1] * seeds if cell.scripted else cell.results[:seeds]
        return {f"run_{i}": _run(x, cell.sign, x.steps or usual_steps, logged) for i, x in enumerate(chosen, 1)}

    return {task: {method: runs(cell) for method, cell in row.items()} for task, row in table.items()}


def _run(result: Result, sign: int, steps: int, logged: bool) -> dict[str, Any]:
    """One run's entry. Without a learning curve, its final evaluation is repeated at every step."""

    def metrics(score: float, episode_return: float) -> dict[str, list[float]]:
        return {"score": [sign * float(score)], "return": [float(episode_return)]}

    final, edges = (result.score, result.episode_return.mean), np.linspace(0, steps, (POINTS if logged else 1) + 1)
    points = _binned(result.curve, edges) if logged and len(result.curve) else [final] * (len(edges) - 1)
    logs = {f"step_{i}": {"step_count": round(edges[i]), **metrics(*point)} for i, point in enumerate(points, 1)}
    return logs | {"absolute_metrics": metrics(*final)}


def _binned(curve: Float[np.ndarray, "updates 4"], edges: Float[np.ndarray, " edges"]) -> list[list[float]]:
    """The mean score and return between each pair of edges, interpolated where no episode ended."""
    steps, points = curve[:, 0], []
    for low, high in pairwise(edges):
        inside = (low < steps) & (steps <= high)
        points.append([x[inside].mean() if inside.any() else np.interp(high, steps, x) for x in curve[:, 2:].T])
    return points
