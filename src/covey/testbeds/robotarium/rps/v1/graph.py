"""`rps.utilities.graph`."""

from covey.testbeds.robotarium.rps import graphs
from covey.testbeds.robotarium.rps.checks import require_count
from covey.testbeds.robotarium.rps.graphs import Laplacian, Neighbours, require_agent


def completeGL(N: int) -> Laplacian:
    require_count(1, N=N)
    return graphs.complete(N)


def cycle_GL(N: int) -> Laplacian:
    require_count(1, N=N)
    return graphs.cycle(N)


def lineGL(N: int) -> Laplacian:
    require_count(1, N=N)
    return graphs.line(N)


def randomGL(v: int, e: int) -> Laplacian:
    return graphs.random(int(v), int(e), connected=False, always_shuffle=True)


def topological_neighbors(L: Laplacian, agent: int) -> Neighbours:
    """As the official function does, it sets the agent's degree in `L` to 0."""
    require_agent(agent, len(L))
    L[agent, agent] = 0
    return L[agent].nonzero()[-1]
