import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE

from covey.sim import sensors
from covey.sim.presets import Disturbances
from covey.sim.robots import ROBOTARIUM_ROBOT as ROBOT

KEY = jax.random.key(0)


@pytest.mark.parametrize("case", REFERENCE["ranges"])
def test_ranges_are_the_official_simulator_s(case):
    found = jax.jit(sensors.ranges, static_argnums=0)(ROBOT, np.array(case["poses"]), np.array(case["segments"]))
    assert_allclose(found, case["readings"], atol=1e-5)


def test_range_noise_has_the_testbed_s_rates():
    hits, misses = np.asarray(sensors.noisy(ROBOT, np.repeat([[0.5], [-1]], 400_000, axis=1), Disturbances(), KEY))
    assert (misses == -1).all()
    assert (hits == -1).mean() == pytest.approx(0.035, abs=0.001)
    kept = hits[hits != -1]
    wild = np.abs(kept - 0.5) > 0.075  # five deviations, which leaves 1.05 of an outlier's 1.2
    assert wild.mean() == pytest.approx(0.014 * 1.05 / 1.2, abs=0.0006)
    assert (kept[wild].min(), kept[wild].max()) == pytest.approx((0, 1.2), abs=0.005)
    assert (kept[~wild].mean(), kept[~wild].std()) == pytest.approx((0.5, 0.015), abs=3e-4)


def test_encoders_and_gyro_on_an_arc():
    """At 0.1 m/s and 1 rad/s the rims make 0.045 and 0.155 m/s, which is 41.51 and 142.99 counts a tick."""
    headings = 2.5 + 0.033 * np.arange(31)  # through the wrap at pi
    places = np.cumsum([0, *(0.0033 * np.exp(1j * headings[:-1]))])
    path = np.tile(np.column_stack([places.real, places.imag, np.angle(np.exp(1j * headings))])[:, None], (5000, 1))
    counts, rates = map(
        np.asarray, jax.jit(lambda: (sensors.encoders(ROBOT, path, Disturbances(), KEY), sensors.gyro(path, KEY)))()
    )
    each_tick = np.array([41.51, 142.99])
    assert_allclose(counts.mean(axis=0), 30 * each_tick, atol=1)
    assert_allclose(counts.std(axis=0), np.sqrt(30 * (0.25**2 * each_tick + 1 / 12)), rtol=0.04)
    assert (rates.mean(), rates.std()) == pytest.approx((1, 0.002372), abs=1.5e-4)


def test_the_fitted_noise_has_the_rates_that_it_is_given():
    world = Disturbances(ray_dropout=0.2, ray_spurious=0.3, ray_outliers=0, ray_bias=0.04, ray_noise=0.02)
    hits, misses = np.asarray(sensors.noisy(ROBOT, np.repeat([[0.5], [-1]], 100_000, axis=1), world, KEY))
    assert ((hits == -1).mean(), (misses >= 0).mean()) == pytest.approx((0.2, 0.3), abs=0.005)
    assert (hits[hits >= 0].mean(), hits[hits >= 0].std()) == pytest.approx((0.54, 0.035), abs=5e-4)
    assert_allclose(np.percentile(misses[misses >= 0], [0, 25, 75, 100]), [0, 0.3, 0.9, 1.2], atol=0.015)


@pytest.mark.parametrize(("aside", "reading"), [(0.15, 1.0), (0.16, -1)])
def test_a_spread_ray_meets_a_robot_beside_it_but_no_segment(aside, reading):
    """A metre ahead, a spread of 0.1 rad reaches 0.1003 m to the side, and a robot's radius is 0.055 m."""
    poses, segments = np.array([[0, 0, 0], [1.05, aside, 0]]), np.array([[[0.5, 0.01], [0.5, 0.2]]])
    assert jax.jit(sensors.ranges, static_argnums=0)(ROBOT, poses, segments, 0.1)[0, 3] == pytest.approx(
        reading, abs=1e-5
    )


def test_stale_encoders_shift_counts_between_time_steps_and_the_base_scales_a_turn():
    path = np.tile(np.outer(0.033 * np.arange(31), [0, 0, 1])[:, None], (5000, 1))  # 1 rad/s on the spot
    world = Disturbances(encoder_stale=0.5, encoder_base=0.1)
    left, right = np.asarray(jax.jit(lambda: sensors.encoders(ROBOT, path, world, KEY))()).T
    each_tick = 0.05 * 0.033 * 2810.36 / (2 * np.pi * 0.016)
    assert (left.mean(), right.mean()) == pytest.approx((-30 * each_tick, 30 * each_tick), rel=0.003)
    assert right.std() == pytest.approx(2 * each_tick, rel=0.06)  # two geometric draws, each of variance 2
