"""Against an exact solver, on a program that is set up here from the published definitions."""

from itertools import combinations, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from covey import sim
from covey.sim import follow
from covey.sim.arena import ROBOTARIUM_ARENA as ARENA
from covey.sim.control.barriers import BARRIERS
from covey.sim.control.solver import partners
from covey.sim.motion import Command, Pose
from covey.sim.robots import ROBOTARIUM_ROBOT as ROBOT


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
    scale = np.array([1, BARRIERS[name].of(ROBOT, ARENA).reach])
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
    rng, barrier = np.random.default_rng(robots), BARRIERS[name].of(ROBOT, ARENA)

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
    rng, barrier = np.random.default_rng(0), BARRIERS["robust"].of(ROBOT, ARENA)
    poses = np.column_stack([rng.choice([-1, 1], (500, 2)) * (1.5, 0.9), rng.uniform(-np.pi, np.pi, 500)])
    pose = Pose.unpack(jnp.asarray(poses[:, None]))
    speed = rng.choice([-0.2, 0.2], (1, 500))
    safe, _ = barrier.filter(pose, Command(speed, 0 * speed), barrier.cold_start(pose), 4)
    np.testing.assert_allclose(safe.speed, speed, atol=1e-6)


@pytest.mark.parametrize(("kind", "reach", "speed"), [("robust", 0.05, -0.024), ("standard", 0.03, -0.02126)])
@pytest.mark.grid
def test_robots_whose_look_ahead_points_coincide_back_away(kind, reach, speed):
    """The centres are 2 reach apart, so 2 reach * 2 |v| = 75 radius^6."""
    for gap in (0, 1e-6, -1e-5):
        poses = [[-reach - gap, 0, 0], [reach, 0, np.pi]]
        assert_allclose(sim.barrier(poses, [[0.2, 0], [0.2, 0]], kind), [[speed, 0]] * 2, atol=1e-4)


def test_points_on_one_spot_part():
    first, second = np.asarray(sim.si_barrier(np.zeros((2, 2)), np.zeros((2, 2))))
    assert_allclose(first, -second, atol=1e-6)
    assert np.linalg.norm(first) > 0.1


@pytest.mark.parametrize("robots", [pytest.param(2, marks=pytest.mark.slow), 4])
def test_each_kernel_parts_robots_whose_points_coincide(kernel, robots):
    poses = np.array([[-0.05, 0, 0], [0.05, 0, np.pi], [1, 0.5, 0], [1, 0.5, 0]])[:robots]
    path = np.asarray(follow(poses, poses[None, np.arange(robots) ^ 1, :2], kernel=kernel))[0]
    assert path[0, 0, 0] < -0.05 and path[0, 1, 0] > 0.05
    assert (np.diff(path[-1, :, 0])[::2] > 0.15).all()


def test_robust_robots_at_rest_push_apart(kernel):
    poses = np.array([[-0.11, 0, np.pi / 2], [0.11, 0, np.pi / 2]])
    for _ in range(20):
        poses = np.asarray(follow(poses, poses[None, :, :2], kernel=kernel)[-1, -1])
    points = poses[:, 0] + 0.05 * np.cos(poses[:, 2])
    assert points[1] - points[0] == pytest.approx(0.36, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "robots"), list(product(["robust", "standard"], [1, 5, 20])))
def test_the_public_barrier_agrees_with_an_exact_solver(kind, robots):
    rng = np.random.default_rng(robots)
    for _ in range(10):
        poses, commands = crowd(rng, robots), rng.uniform(-1, 1, (robots, 2)) * (0.3, 4)
        assert_allclose(sim.barrier(poses, commands, kind), exact(kind, poses, commands), atol=1e-4)


def nearest_safe(points, wanted, gain, radius, speed_limit, walls):
    """The single-integrator program as rows of A q >= b, solved by least-distance programming."""
    eye, rows = np.eye(len(points)), []
    for i, j in combinations(range(len(points)), 2):
        offset = points[i] - points[j]
        rows.append((np.kron(eye[i] - eye[j], 2 * offset), -gain * (offset @ offset - radius**2) ** 3))
    for i, angle in product(range(len(points)), np.arange(8) * np.pi / 4):
        rows.append((np.kron(eye[i], [np.cos(angle), np.sin(angle)]), -speed_limit * np.cos(np.pi / 8)))
    for i, sign, axis in product(range(len(points) * walls), (1, -1), (0, 1)):
        room = (1.6, 1.0)[axis] - sign * points[i, axis] - radius / 2
        rows.append((np.kron(eye[i], -sign * np.eye(2)[axis]), -0.4 * gain * room**3))
    a, b = map(np.array, zip(*rows, strict=True))
    stacked, target = np.vstack([a.T, b - a @ wanted.ravel()]), np.eye(wanted.size + 1)[-1]
    residual = stacked @ nnls(stacked, target)[0] - target
    return wanted - (residual[:-1] / residual[-1]).reshape(-1, 2)


@pytest.mark.parametrize("walls", [True, False])
@pytest.mark.grid
def test_the_single_integrator_barrier_is_exact_for_any_gain_and_radius(walls):
    rng = np.random.default_rng(0)
    for gain, radius, limit in product((3, 100), (0.15, 0.3), (0.2, 0.5)):
        points, wanted = crowd(rng, 5)[:, :2], rng.uniform(-0.4, 0.4, (5, 2))
        safe = sim.si_barrier(points, wanted, gain=gain, radius=radius, speed_limit=limit, walls=walls)
        assert_allclose(safe, nearest_safe(points, wanted, gain, radius, limit, walls), atol=1e-4)


@pytest.mark.slow
def test_the_standard_barrier_is_the_single_integrator_one_on_the_look_ahead_points():
    rng = np.random.default_rng(0)
    poses, commands = crowd(rng, 5), rng.uniform(-1, 1, (5, 2)) * (0.3, 4)
    options, ahead = {"gain": 20.0, "radius": 0.25}, {"projection": 0.07}
    safe = nearest_safe(
        np.array(sim.look_ahead(poses, **ahead)), np.array(sim.uni_to_si(poses, commands, **ahead)), 20, 0.25, 0.2, True
    )
    assert_allclose(
        sim.barrier(poses, commands, "standard", **options, **ahead), sim.si_to_uni(poses, safe, **ahead), atol=1e-4
    )
