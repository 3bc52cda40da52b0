"""Against an exact solver, on a program that is set up here from the published definitions."""

from itertools import combinations, product

import jax
import numpy as np
import pytest
from scipy.optimize import nnls

from covey.sim import follow
from covey.sim.robotarium.barriers import BARRIERS
from covey.sim.robotarium.robot import Command, Pose
from covey.sim.robotarium.solver import partners


def constraints(name, poses):
    """Rows of A q >= b, for q = (v, reach * w) of each robot."""
    reach, radius = {"robust": (0.05, 0.2), "standard": (0.03, 0.18)}[name]
    turns = [np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) for a in poses[:, 2]]
    points = poses[:, :2] + reach * np.array(turns)[:, :, 0]
    from_wheels = 0.016 * np.array([[0.5, 0.5], [-reach / 0.11, reach / 0.11]])

    def row(parts):
        full = np.zeros((len(poses), 2))
        full[list(parts)] = list(parts.values())
        return full.ravel()

    for i, j in combinations(range(len(poses)), 2):
        offset = points[i] - points[j]
        parts = {i: 2 * offset @ turns[i], j: -2 * offset @ turns[j]}
        margin = sum(5 * np.abs(part @ from_wheels).sum() for part in parts.values()) * (name == "robust")
        yield row(parts), margin - 150 * (offset @ offset - radius**2) ** 3
    for i in range(len(poses)):
        if name == "robust":
            for sign, wheel in product((1, -1), np.linalg.inv(from_wheels)):
                yield row({i: sign * wheel}), -12.5
            continue
        for angle in np.arange(8) * np.pi / 4:
            yield row({i: -np.array([np.cos(angle), np.sin(angle)]) @ turns[i]}), -0.2 * np.cos(np.pi / 8)
        for sign, axis in product((1, -1), (0, 1)):
            yield row({i: -sign * turns[i][axis]}), -60 * ((1.6, 1.0)[axis] - sign * points[i, axis] - 0.09) ** 3


def exact(name, poses, commands):
    """Lawson and Hanson's least-distance programming, an active-set method. None if nothing is feasible."""
    scale = np.array([1, BARRIERS[name].reach])
    a, b = map(np.array, zip(*constraints(name, poses), strict=True))
    wanted = (commands * scale).ravel()
    stacked, target = np.vstack([a.T, b - a @ wanted]), np.eye(len(wanted) + 1)[-1]
    weights, distance = nnls(stacked, target, maxiter=10_000)
    residual = stacked @ weights - target
    return None if distance < 1e-6 else (wanted - residual[:-1] / residual[-1]).reshape(-1, 2) / scale


def crowd(rng, robots):
    """Near enough to each other, and often to the edge of the waypoint box, for the constraints to act."""
    side = int(np.ceil(np.sqrt(robots)))
    sites = 0.39 * np.indices((side + 1, side)).reshape(2, -1).T
    positions = (1.46, 0.86) - rng.permutation(sites)[:robots] + rng.uniform(-0.04, 0.04, (robots, 2))
    return np.column_stack([positions * rng.choice([-1, 1], 2), rng.uniform(-np.pi, np.pi, robots)])


@pytest.mark.parametrize("robots", [1, 2, 5, 12, 20])
@pytest.mark.parametrize("name", ["robust", "standard"])
@pytest.mark.grid
def test_agrees_with_an_exact_solver(name, robots):
    rng, barrier = np.random.default_rng(robots), BARRIERS[name]

    @jax.jit
    def solve(poses, commands):
        pose = Pose.unpack(poses)
        return barrier.filter(pose, Command(*commands.T), barrier.cold_start(pose), 2000)[0].pack()

    changed = 0
    for _ in range(20):
        poses, commands = crowd(rng, robots), rng.uniform(-1, 1, (robots, 2)) * (0.3, 4)
        if (expected := exact(name, poses, commands)) is not None:
            assert np.abs((solve(poses, commands) - expected) * np.array([1, barrier.reach])).max() < 1e-5
            changed += not np.allclose(expected, commands)
    assert changed >= 10


@pytest.mark.parametrize("robots", range(1, 22))
def test_every_pair_meets_once_in_rounds_of_disjoint_pairs(robots):
    table = partners(robots)
    assert all((row[row] == np.arange(robots)).all() for row in table)
    met = sorted((i, j) for row in table for i, j in enumerate(row) if i < j)
    assert met == list(combinations(range(robots), 2))


def test_robust_walls_leave_motion_inside_the_waypoint_box_alone():
    rng, barrier = np.random.default_rng(0), BARRIERS["robust"]
    poses = np.column_stack([rng.choice([-1, 1], (500, 2)) * (1.5, 0.9), rng.uniform(-np.pi, np.pi, 500)])
    pose = Pose.unpack(poses[:, None].astype(np.float32))
    speed = rng.choice([-0.2, 0.2], (1, 500))
    safe, _ = barrier.filter(pose, Command(speed, 0 * speed), barrier.cold_start(pose), 4)
    np.testing.assert_allclose(safe.speed, speed, atol=1e-6)


def test_robust_robots_at_rest_push_apart(kernel):
    poses = np.array([[-0.11, 0, np.pi / 2], [0.11, 0, np.pi / 2]])
    for _ in range(20):
        poses = np.asarray(follow(poses, poses[None, :, :2], kernel=kernel)[-1, -1])
    points = poses[:, 0] + 0.05 * np.cos(poses[:, 2])
    assert points[1] - points[0] == pytest.approx(0.36, abs=0.02)
