"""The barrier's solver, in C++ and in NumPy, against SciPy."""

import numpy as np
import pytest
from scipy.optimize import linprog, nnls

from covey.testbeds.robotarium.rps import barrier, qp


def problems(count):
    """Crowds at random and on lattices, where many constraints are dependent. Some have no solution."""
    rng = np.random.default_rng(0)
    for case in range(count):
        robots = int(rng.integers(2, 17))
        points = rng.uniform(-1, 1, (2, robots)) * rng.uniform(0.2, 1.1)
        wanted = rng.normal(0, 0.2, (2, robots))
        if case % 2:
            points = np.array(np.divmod(np.arange(robots), 4)) * rng.choice([0.15, 0.18, 0.2]) + 0.3
            wanted = points.mean(axis=1, keepdims=True) - points + rng.choice([0, 1])
        gain, speeds = rng.choice([100, 1e4]), (0.18, 0.2) if case % 3 else None
        walls = [-1, 1, -1, 1] if case % 5 else None
        yield barrier.Certificate(0.18, gain, gain * rng.choice([1, 100]), speeds, walls=walls), wanted, points


def check(count):
    solved = 0
    for certify, wanted, points in problems(count):
        rows, bounds = certify.constraints(points)
        lengths = np.linalg.norm(rows, axis=1)
        rows, bounds = rows / lengths[:, None], bounds / lengths
        safe, compiled = certify.in_numpy(wanted, points), certify(wanted, points)
        if safe is None:
            # The least, over all velocities, of the greatest distance past a constraint.
            cost = np.eye(wanted.size + 1)[-1]
            assert linprog(cost, np.column_stack([rows, -np.ones(len(rows))]), bounds, bounds=(None, None)).fun > 0
            assert compiled is None
            continue
        solved += 1
        np.testing.assert_allclose(compiled, safe, atol=1e-8)
        # Optimal means feasible, and moved along a positive combination of the active normals.
        excess = rows @ safe.T.ravel() - bounds
        assert excess.max() < 1e-8
        active = np.vstack([rows[excess > -1e-8], np.zeros(wanted.size)])
        assert nnls(active.T, (wanted - safe).T.ravel(), maxiter=10_000)[1] < 1e-7
    assert 0.3 * count < solved < 0.95 * count


@pytest.mark.parametrize("count", [60, pytest.param(1500, marks=pytest.mark.slow)])
def test_an_answer_is_optimal_and_a_refusal_is_of_an_infeasible_problem(count):
    check(count)


def test_repeated_empty_and_contradictory_rows():
    rows, wanted = np.array([[1.0, 0], [2, 0], [0, 0], [-1, 0]]), np.array([3.0, 1])
    np.testing.assert_allclose(qp.nearest(wanted, rows, np.array([1.0, 2, 0, -1])), [1, 1])
    for bounds in ([1, 2, -1, 0], [1, 2, 0, -1.001], [1, 2, 0, np.nan]):
        assert qp.nearest(wanted, rows, np.array(bounds, float)) is None


def test_robots_in_one_place_or_at_nan_have_no_answer():
    certify = barrier.Certificate(0.18, 100, 100)
    for points in (np.zeros((2, 2)), np.array([[0, np.nan], [0, 1]])):
        assert certify(np.ones((2, 2)), points) is None
        assert certify.in_numpy(np.ones((2, 2)), points) is None
