"""`rps.utilities.graph`."""

import numpy as np

from covey.testbeds.robotarium.rps import graphs
from covey.testbeds.robotarium.rps.arrays import Poses
from covey.testbeds.robotarium.rps.checks import require_count
from covey.testbeds.robotarium.rps.graphs import Laplacian, Neighbours, require_agent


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


def topological_neighbors(L: Laplacian, agent: int) -> Neighbours:
    require_agent(agent, len(L))
    row = np.asarray(L)[agent].copy()
    row[agent] = 0
    return row.nonzero()[0]


def delta_disk_neighbors(poses: Poses, agent: int, delta: float) -> Neighbours:
    """The other robots within `delta` of the agent."""
    poses = np.asarray(poses)
    require_agent(agent, poses.shape[1])
    near = np.hypot(poses[0] - poses[0, agent], poses[1] - poses[1, agent]) <= delta
    near[agent] = False
    return near.nonzero()[0]
