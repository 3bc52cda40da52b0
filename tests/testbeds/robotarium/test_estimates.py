"""The estimators are written against Covey's JAX model, and the data here come from its NumPy `rps`."""

import numpy as np
import pytest

from covey.sim.presets import PRESETS, Disturbances
from covey.sim.world import World
from covey.testbeds.result import ESTIMATED, Saved, estimate
from covey.testbeds.robotarium.rps.base import Harness
from covey.testbeds.robotarium.rps.v2.robotarium import Robotarium

START = np.array([[-0.6, 0, 0.6, -0.6, 0, 0.6], [-0.3, -0.3, -0.3, 0.3, 0.3, 0.3], [0, 1, 2, 3, -2, -1]])
WALL = np.array([[[-1, 0.8], [1, 0.8]]])
TOLERANCES = {"pose_noise": 1e-4, "latency_ticks": 0, "action_noise": 0.005, "encoder_base": 0.001}
TOLERANCES |= dict.fromkeys(["ray_bias", "ray_noise", "ray_spread"], 0.006)


def record(world, ticks=600):
    """Six robots drive back and forth at random. Returns what a script would save, and the wheels' true gains."""

    class Testbed(Robotarium):
        _harness = Harness(world)

    state, random, log = np.random.get_state(), np.random.default_rng(0), []
    np.random.seed(0)
    testbed = Testbed(
        number_of_robots=6,
        initial_conditions=START,
        skip_initialization=True,
        use_distance_sensors=True,
        obstacles=WALL,
    )
    for commands in np.repeat(random.uniform(-1, 1, (ticks // 20, 2, 6)) * [[0.11], [1.2]], 20, axis=0):
        log.append([testbed.get_poses().T, commands.T, testbed.get_distances().T, testbed.get_encoders().T])
        testbed.set_velocities(np.arange(6), commands)
        testbed.step()
    np.random.set_state(state)
    poses, commands, ranges, counts = map(np.array, zip(*log, strict=True))
    gains = testbed._disturbance.gains if testbed._disturbance else np.ones(1)
    return Saved(poses, commands=commands, ranges=ranges, encoders=counts), gains


@pytest.mark.parametrize(
    "world",
    [
        pytest.param(Disturbances(), marks=pytest.mark.slow),
        Disturbances(**PRESETS["testbed"]),
        pytest.param(
            Disturbances(action_noise=0.02, pose_noise=0.0005, latency_ticks=3, wheel_error=0.15, ray_bias=-0.03),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_known_settings_are_recovered(world):
    saved, gains = record(world)
    found = {key.removeprefix("world."): value for key, value in estimate(saved, World(), WALL).items()}
    assert len(found) == len(ESTIMATED)
    assert found.pop("wheel_error") == pytest.approx(np.sqrt(3 * np.mean((gains - 1) ** 2)), abs=0.01)
    for name, value in found.items():
        assert value == pytest.approx(getattr(world, name), abs=TOLERANCES.get(name, 0.025)), name


def test_what_a_result_cannot_tell_is_left_out():
    saved, _ = record(Disturbances(pose_noise=0.01), ticks=200)
    assert list(estimate(Saved(saved.trajectory), World(), WALL)) == ["world.pose_noise"]
    assert estimate(Saved(saved.trajectory[:10]), World(), WALL) == {}
    assert not [key for key in estimate(saved, World(), WALL) if "ray" in key]
    still = Saved(np.tile(START.T, (200, 1, 1)), commands=0 * saved.commands, encoders=0 * saved.encoders)
    assert estimate(still, World(), WALL) == {"world.pose_noise": 0}
    assert estimate(still._replace(commands=saved.commands), World(), WALL) == {
        "world.pose_noise": 0
    }  # the batteries are flat


def steer(world, *, lag=0.0, movers=6, ticks=900):
    """Robots chase nearby goals from the poses that they measure, so their commands react to the noise."""

    class Testbed(Robotarium):
        _harness = Harness(world)

    state, random, log = np.random.get_state(), np.random.default_rng(0), []
    np.random.seed(0)
    testbed, velocities = Testbed(number_of_robots=6, initial_conditions=START, skip_initialization=True), 0
    for goals in np.repeat(START[:2] + random.uniform(-0.12, 0.12, (ticks // 30, 2, 6)), 30, axis=0):
        poses = testbed.get_poses()
        (x, y), cos, sin = goals - poses[:2], np.cos(poses[2]), np.sin(poses[2])
        commands = np.array([0.8 * (x * cos + y * sin), 3 * (y * cos - x * sin)]) * (np.arange(6) < movers)
        log.append([poses.T, commands.T, testbed.get_encoders().T])
        testbed.set_velocities(np.arange(6), velocities := lag * velocities + (1 - lag) * commands)
        testbed.step()
    np.random.set_state(state)
    poses, commands, counts = map(np.array, zip(*log, strict=True))
    found = estimate(Saved(poses, commands=commands, encoders=counts), World(), WALL)
    return {key.removeprefix("world."): value for key, value in found.items()}, testbed._disturbance.gains


@pytest.mark.parametrize(
    ("world", "lag"),
    [
        (Disturbances(pose_noise=0.01, latency_ticks=6), 0),
        (Disturbances(pose_noise=0.01), 0),
        (Disturbances(pose_noise=0.01, latency_ticks=6, wheel_error=0.1), 0),
        (Disturbances(pose_noise=0.0002, latency_ticks=6), 0.7),
    ],
    ids=["late", "prompt", "unequal wheels", "slow motors"],
)
@pytest.mark.grid
def test_pose_noise_and_slow_motors_do_not_pass_for_other_errors(world, lag):
    found, gains = steer(world, lag=lag)
    assert found["wheel_error"] == pytest.approx(np.sqrt(3 * np.mean((gains - 1) ** 2)), abs=0.015)
    assert found["action_noise"] < 0.001 and found.get("encoder_stale", 0) < 0.01
    assert found["pose_noise"] == pytest.approx(world.pose_noise, rel=0.1)
    assert found["encoder_base"] == pytest.approx(0.11, rel=0.05)
    assert found["latency_ticks"] == world.latency_ticks + round(lag / (1 - lag))


def test_wheel_error_is_left_out_if_the_noise_hides_it():
    found, _ = steer(Disturbances(pose_noise=0.01, action_noise=0.03, latency_ticks=6))
    assert "wheel_error" not in found
    assert found["action_noise"] == pytest.approx(0.03, rel=0.15)


def test_robots_that_only_seem_to_move_have_no_stale_encoders():
    assert steer(Disturbances(pose_noise=0.01), movers=1)[0].get("encoder_stale", 0) < 0.01
