"""`rps.utilities.graph`."""

import numpy as np

from covey.testbeds.robotarium.rps import graphs
from covey.testbeds.robotarium.rps.arrays import require_count
from covey.testbeds.robotarium.rps.graphs import Indices, Laplacian, delta_disk_neighbors, require_agent

__all__ = [
    "completeGL",
    "cycleGL",
    "delta_disk_neighbors",
    "lineGL",
    "randomGL",
    "random_connectedGL",
    "topological_neighbors",
]


def completeGL(n: int) -> Laplacian:
    require_count(1, n=n)
    return graphs.complete(n)


def cycleGL(n: int) -> Laplacian:
    require_count(3, n=n)
    return graphs.cycle(n)


def lineGL(n: int) -> Laplacian:
    require_count(2, n=n)
    return graphs.line(n)


def random_connectedGL(v: int, e: int) -> Laplacian:
    return graphs.random(v, e, connected=True)


def randomGL(v: int, e: int) -> Laplacian:
    return graphs.random(v, e, connected=False)


def topological_neighbors(L: Laplacian, agent: int) -> Indices:
    require_agent(agent, len(L))
    row = np.asarray(L)[agent].copy()
    row[agent] = 0
    return row.nonzero()[0]
