"""Graph Laplacians. Random graphs draw what the official package draws."""

from typing import Annotated

import numpy as np

from covey.testbeds.robotarium.rps.checks import InputError, require_count

Laplacian = Annotated[np.ndarray, "nodes nodes"]
Neighbours = Annotated[np.ndarray, "neighbours"]


def complete(nodes: int) -> Laplacian:
    return nodes * np.eye(nodes) - 1


def line(nodes: int) -> Laplacian:
    result = _band(nodes)
    result[0, 0] = result[-1, -1] = 1
    return result


def cycle(nodes: int) -> Laplacian:
    result = _band(nodes)
    result[0, -1] = result[-1, 0] = -1
    return result


def _band(nodes: int) -> Laplacian:
    return 2 * np.eye(nodes) - np.eye(nodes, k=1) - np.eye(nodes, k=-1)


def random(nodes: int, edges: int, connected: bool, always_shuffle: bool = False) -> Laplacian:
    """That many random edges, on top of a random spanning tree if the graph is to be connected."""
    require_count(1, v=nodes)
    require_count(0, e=edges)
    joined = np.zeros((nodes, nodes))
    for node in range(1, nodes if connected else 0):
        joined[np.random.randint(node), node] = 1
    free = np.argwhere(np.triu(joined == 0, 1))
    if edges or always_shuffle:
        first, second = free[np.random.permutation(len(free))[:edges]].T
        joined[first, second] = 1
    joined = joined + joined.T
    return np.diag(joined.sum(axis=1)) - joined


def require_agent(agent: int, count: int) -> None:
    if not 0 <= agent < count:
        raise InputError(f"agent must be from 0 to {count - 1}, not {agent}.")
