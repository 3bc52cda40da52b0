"""Graph Laplacians, and the neighbours of a robot. Random graphs draw what the official package draws."""

import numpy as np
from jaxtyping import Float, Int

from covey.testbeds.robotarium.rps.arrays import InputError, Poses, require_count

Laplacian = Float[np.ndarray, "nodes nodes"]
Indices = Int[np.ndarray, " neighbours"]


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


def delta_disk_neighbors(poses: Poses, agent: int, delta: float) -> Indices:
    """The other robots within `delta` of the agent."""
    poses = np.asarray(poses)
    require_agent(agent, poses.shape[1])
    near = np.hypot(poses[0] - poses[0, agent], poses[1] - poses[1, agent]) <= delta
    near[agent] = False
    return near.nonzero()[0]
