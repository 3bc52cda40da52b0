"""No violation, at any tick, with a barrier on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import inside, least_gap

from covey.sim import follow
from covey.sim.control.guard import Disc, guard
from covey.sim.control.tick import ControlLoop
from covey.sim.disturbances import DisturbanceState
from covey.sim.drive import drive
from covey.sim.dynamics import Conditions
from covey.sim.motion import Pose
from covey.sim.robots import ROBOTARIUM_ROBOT as ROBOT
from covey.sim.world import World
from covey.tasks.lattices import FINE

LEGS = 40


def scattered(rng, robots):
    return np.column_stack([rng.permutation(FINE)[:robots], rng.uniform(-np.pi, np.pi, robots)])


def ring(robots, turned=0.0):
    angles = 2 * np.pi * np.arange(robots) / robots
    return np.column_stack([0.85 * np.cos(angles), 0.85 * np.sin(angles), angles - np.pi + turned])


def facing_lines(robots):
    index = np.arange(robots)
    side = np.where(index % 2, 1, -1)
    return np.column_stack([side * (0.6 + 0.4 * (index // 10)), 0.4 * (index // 2 % 5) - 0.8, np.pi * (index % 2)])


def trials(robots):
    """Start poses and waypoints, for each way of making trouble."""
    rng = np.random.default_rng(robots)

    def towards(goals):
        return np.broadcast_to(goals, (LEGS, robots, 2))

    yield ring(robots), towards(-ring(robots)[:, :2])
    yield facing_lines(robots), towards(facing_lines(robots)[:, :2] * (-1, 1))
    for corner in [(1.5, 0.9), (-1.6, 1.0), (-5, -5)]:
        yield scattered(rng, robots), rng.uniform(-1, 1, (LEGS, robots, 2)) * (2, 1.4)
        yield scattered(rng, robots), towards(rng.uniform(-0.5, 0.5, 2))
        yield scattered(rng, robots), towards(corner)


def follow_all(robots, **world):
    poses, waypoints = map(np.array, zip(*trials(robots), strict=True))
    return np.asarray(jax.vmap(lambda *trial: follow(*trial, **world))(poses, waypoints))


@pytest.mark.parametrize("robots", [2, 3, 4, 7, 12, 20])
@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.grid
def test_no_violation_however_they_are_driven(kernel, barrier, robots):
    paths = follow_all(robots, barrier=barrier, kernel=kernel)
    assert least_gap(paths) > 0.135
    assert inside(paths)


@pytest.mark.parametrize("controller", ["point", "projected", "pose"])
@pytest.mark.grid
def test_no_violation_with_any_controller_and_a_starved_solver(kernel, controller):
    paths = follow_all(12, controller=controller, sweeps=1, kernel=kernel)
    assert least_gap(paths) > 0.135
    assert inside(paths)


def disturbed_trials(world, robots):
    def trial(key, poses, waypoints):
        def leg(carry, row):
            (poses, disturbance), (waypoints, key) = carry, row
            motion = drive(
                ControlLoop(world),
                poses,
                waypoints,
                30,
                True,
                conditions=Conditions(disturbance.sample(jax.random.key_data(key)[0], key)),
            )
            return (motion.poses, disturbance._replace(sent=motion.sent, estimate=motion.estimate)), motion.path

        keys = jax.random.split(key, LEGS + 1)
        return jax.lax.scan(leg, (poses, DisturbanceState.draw(world, keys[0], poses)), (waypoints, keys[1:]))[1]

    poses, waypoints = map(np.array, zip(*trials(robots), strict=True))
    return jax.jit(jax.vmap(trial))(jax.random.split(jax.random.key(0), len(poses)), poses, waypoints)


@pytest.mark.parametrize("robots", [2, 3, 4, 7, 12, 20])
@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.grid
def test_no_violation_at_the_ladder_s_moderate_step(barrier, robots):
    paths = disturbed_trials(World(barrier=barrier).at("moderate"), robots)
    assert least_gap(paths) > 0.135
    assert inside(paths)


@pytest.mark.slow
@pytest.mark.parametrize("robots", [2, 3, 4, 7, 12, 20])
@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.parametrize("compensate", [True, False])
def test_no_violation_at_the_ladder_s_mild_step(compensate, barrier, robots):
    paths = disturbed_trials(World(barrier=barrier, compensate=compensate).at("mild"), robots)
    assert least_gap(paths) > 0.135
    assert inside(paths)


@pytest.mark.slow
def test_the_moderate_step_is_too_much_without_compensation():
    assert not inside(disturbed_trials(World(compensate=False).at("moderate"), 4))


def test_the_same_trials_break_the_rule_without_a_barrier(kernel):
    paths = follow_all(4, barrier="none", kernel=kernel)
    assert least_gap(paths) < 0.05
    assert not inside(paths)


@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.parametrize(
    ("poses", "goals"),
    [
        ([[-1, 0.02, 0], [1, -0.02, np.pi]], [[1, 0.02], [-1, -0.02]]),
        (ring(4, turned=0.3), -ring(4)[:, :2]),
        (ring(7, turned=0.3), -ring(7)[:, :2]),
    ],
    ids=["head-on", "circle-4", "circle-7"],
)
@pytest.mark.grid
def test_robots_arrive_when_there_is_room(kernel, barrier, poses, goals):
    final = follow(poses, np.broadcast_to(goals, (90, len(goals), 2)), barrier, kernel=kernel)[-1, -1]
    assert np.linalg.norm(final[:, :2] - np.array(goals), axis=1).max() < 0.03


@pytest.mark.parametrize("barrier", ["robust", "standard"])
@pytest.mark.parametrize("spread", [0, 1e-4, 0.1], ids=["one-spot", "all-but", "infeasible"])
def test_impossible_starts_give_finite_motion_within_the_wheel_limit(kernel, barrier, spread):
    poses = np.random.default_rng(0).uniform(-spread, spread, (7, 3))
    path = np.asarray(follow(poses, np.zeros((LEGS, 7, 2)), barrier, kernel=kernel)).reshape(-1, 7, 3)
    assert np.isfinite(path).all()
    assert np.linalg.norm(np.diff(path[..., :2], axis=0), axis=-1).max() <= 0.2 * 0.033 + 1e-6


def held_by_guard(*poses):
    return guard(ROBOT, World(), *(Disc.of(ROBOT, Pose.unpack(x), None) for x in poses), margin=0.005)


def test_the_guard_alone_keeps_the_rule_against_any_moves():
    rng = np.random.default_rng(0)
    grid = (1.59, 0.99) - 0.195 * np.indices((3, 3)).reshape(2, -1).T
    poses = np.tile(np.column_stack([grid, np.zeros(9)]), (50, 1, 1)).astype(np.float32)
    held_for = jax.jit(lambda old, new: held_by_guard(old, new).T)
    holds = 0
    for _ in range(200):
        wanted = poses + rng.normal(0, (0.02, 0.02, 0.5), poses.shape).astype(np.float32)
        held = np.asarray(held_for(poses, wanted))
        poses, holds = np.where(held[..., None], poses, wanted), holds + held.mean()
        assert least_gap(poses) > 0.1399
        assert inside(poses)
    assert 5 < holds < 150


def test_the_guard_lets_a_robot_out_of_trouble_but_not_further_in():
    old = jnp.array([[0, 0, 0], [0.1, 0, 0], [1.7, 0.5, 0], [-1.7, 0.5, 0]])
    assert held_by_guard(old, old.at[:, 0].add(0.005)).tolist() == [
        True,
        False,
        True,
        False,
    ]


def test_violations_are_counted_at_every_tick_not_only_the_last(kernel):
    poses = jnp.array([[-0.3, 0, 0], [0.3, 0, np.pi], [1.5, 0.5, 0]])
    motion = drive(
        ControlLoop(World(barrier="none", kernel=kernel)),
        poses,
        jnp.array([[1.0, 0], [-1, 0], [3, 0.5]]),
        120,
        record=True,
    )
    close = [least_gap(tick) <= 0.135 for tick in motion.path]
    assert not close[-1]
    assert motion.safety.too_close == sum(close) > 0
    assert motion.safety.outside == sum(not inside(tick) for tick in motion.path) > 0
    assert motion.safety.guarded == 0


def test_the_guard_reports_when_it_acts(kernel):
    poses = jnp.array([[0.0, 0, 0], [0.06, 0, 0], [0.12, 0, 0]])
    motion = drive(ControlLoop(World(kernel=kernel)), poses, poses[::-1, :2], 30, record=True)
    still = (np.diff(np.concatenate([poses[None], motion.path]), axis=0) == 0).all(axis=-1)
    assert 0 < motion.safety.guarded <= still.sum()
