"""No robot touches a solid, however it is driven."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import inside, least_gap, random_solids

from covey.sim.control.tick import ControlLoop
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.motion import Vector
from covey.sim.solids import distances, meets
from covey.sim.world import World
from covey.tasks import solids
from covey.tasks.lattices import FINE


def gaps(rows, points):
    """From each point to the nearest solid, worked out in float64 with complex numbers."""
    x, y, cos, sin, width, height, radius = np.float64(rows).T
    local = ((np.asarray(points, float)[..., :2] @ (1, 1j))[..., None] - x - 1j * y) / (cos + 1j * sin)
    return (np.hypot(np.maximum(abs(local.real) - width, 0), np.maximum(abs(local.imag) - height, 0)) - radius).min(-1)


def test_distances_have_their_worked_values():
    rows = solids.rows([solids.boxes([1, 0], [0.4, 0.2]), solids.discs([0, 1], 0.3), solids.walls([0, 0], [-1, -1])])
    distance, away = distances(rows, Vector(jnp.array([1.5, 0.0]), jnp.array([0.5, -1.0])))
    assert_allclose(distance, [[0.5, np.hypot(0.8, 0.9)], [2.5**0.5 - 0.3, 1.7], [2.5**0.5, 0.5**0.5]], atol=1e-6)
    assert_allclose([away.x[0, 0], away.y[0, 0], away.x[2, 1], away.y[2, 1]], [0.6, 0.8, 0.5**0.5, -(0.5**0.5)], 1e-5)


def test_a_segment_meets_a_solid_if_one_of_its_points_does():
    rng = np.random.default_rng(0)
    rows, start = random_solids(rng, 1, 8)[0], rng.uniform(-1, 1, (1000, 1, 2))
    end = start + rng.uniform(-0.2, 0.2, start.shape)
    least = gaps(rows, start + np.linspace(0, 1, 300)[:, None] * (end - start)).min(axis=1)
    met = np.asarray(meets(rows, Vector(*start.T), Vector(*end.T)))[0]
    assert 50 < met.sum() < 950 and met[least <= 0].all() and (least[met] < 0.001).all()


def drives(world, robots, count, envs=24, legs=20):
    """Half of the teams drive at random, and half aim at the solids themselves."""
    rng = np.random.default_rng([robots, count])
    rows, poses = [], []
    while len(rows) < envs:
        drawn = random_solids(rng, 1, count)[0]
        if len(free := rng.permutation(FINE[gaps(drawn, FINE) > 0.07])) >= robots:
            rows.append(drawn)
            poses.append(np.column_stack([free[:robots], rng.uniform(-np.pi, np.pi, robots)]))
    waypoints = rng.uniform(-2, 2, (envs, legs, robots, 2))
    waypoints[::2] = [x[rng.integers(count, size=(legs // 5, robots)), :2].repeat(5, axis=0) for x in rows[::2]]

    def episode(rows, poses, waypoints):
        def leg(poses, waypoints):
            motion = drive(ControlLoop(world), poses, waypoints, 30, True, conditions=Conditions(solids=rows))
            return motion.poses, (motion.path, motion.safety.touching)

        return jax.lax.scan(leg, poses, waypoints)[1]

    paths, touching = jax.jit(jax.vmap(episode))(*map(np.float32, (rows, poses, waypoints)))
    return paths, np.array([gaps(*episode) for episode in zip(rows, paths, strict=True)]), touching.sum()


@pytest.mark.parametrize(("robots", "count"), [(4, 6), (1, 1), (3, 32), (12, 10)])
@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.grid
def test_no_robot_touches_one(kernel, barrier, robots, count):
    paths, gap, touching = drives(World(barrier=barrier, kernel=kernel), robots, count)
    assert 0.0599 < gap.min() < 0.09 and touching == 0
    assert least_gap(paths) > 0.135 and inside(paths)


@pytest.mark.slow
@pytest.mark.parametrize("world", [{"sweeps": 1, "controller": "pose"}, {"actions": "velocity"}], ids=str)
def test_nor_with_a_starved_solver_or_wild_commands(kernel, world):
    assert drives(World(kernel=kernel, **world), 4, 16)[1].min() > 0.0599


@pytest.mark.slow
def test_without_a_barrier_every_touch_is_counted(kernel):
    _, gap, touching = drives(World(barrier="none", kernel=kernel), 4, 6)
    assert 1000 < (gap < 0.055 - 1e-6).sum() <= touching <= (gap < 0.055 + 1e-6).sum()


@pytest.mark.slow
def test_a_robot_slides_round_a_disc_and_through_a_doorway(kernel):
    rows = solids.rows([solids.discs([-0.7, 0.05], 0.15), solids.walls([[0, 0.2], [0, -0.2]], [[0, 1], [0, -1]])])
    motion = drive(
        ControlLoop(World(kernel=kernel)),
        jnp.array([[-1.3, 0, 0.0]]),
        jnp.array([[0.8, 0.0]]),
        900,
        conditions=Conditions(solids=rows),
    )
    assert motion.poses[0, 0] > 0.7 and motion.safety.touching == motion.safety.guarded == 0
