"""System identification: the `world` settings that explain a recording of robots best.

Each estimator returns a dictionary of settings, without those that the recording has too few samples for.
"""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize
from scipy.stats import norm

from covey.sim.presets import RANGE_NOISE
from covey.sim.robots import TICK, Robot
from covey.sim.sensors import ranges
from covey.testbeds.latency import LatencyEstimator

Trajectory = Float[np.ndarray, "samples robots 3"]
Ranges = Float[np.ndarray, "samples sensing rays"]  # of the first robots, or of all
CommandLog = Float[np.ndarray, "samples-1 robots 2"]
Segments = Float[np.ndarray, "segments 2 2"]

MIN_SAMPLES = 100
WINDOW = 10  # samples, over which motion outgrows the noise of its two poses
MIN_TURN = 3.0  # the radians that robots must turn to show their wheels
MAX_LATENCY = 60  # in ticks: the most that the setting allows
MIN_GAIN = 0.1  # robots that do less of what they are told count as stuck
SPREADS = np.linspace(0, 0.25, 51)


@partial(jax.jit, static_argnums=0)
def _cast(robot: Robot, poses: jax.Array, segments: jax.Array, spread: float) -> jax.Array:
    return jax.vmap(partial(ranges, robot), (0, None, None))(poses, segments, spread)


def exact_ranges(robot: Robot, poses: Trajectory, segments: Segments, spread: float, sensing: int) -> Ranges:
    return np.asarray(_cast(robot, poses, segments, spread), float)[:, :sensing]


def displacements(poses: Trajectory) -> Float[np.ndarray, "2 samples-1 robots"]:
    """The metres driven and the radians turned between consecutive poses."""
    heading, (x, y, _) = np.unwrap(poses[..., 2], axis=0), np.moveaxis(np.diff(poses, axis=0), -1, 0)
    middle = (heading[1:] + heading[:-1]) / 2
    return np.array([x * np.cos(middle) + y * np.sin(middle), np.diff(heading, axis=0)])


def fit_pose_noise(robot: Robot, poses: Trajectory) -> dict[str, float]:
    """Third differences remove smooth motion, and their median ignores the jumps where a command changes."""
    if poses[..., 0].size < MIN_SAMPLES:
        return {}
    lengths = np.dstack([poses[..., :2], robot.diameter * np.unwrap(poses[..., 2], axis=0)])
    return {"pose_noise": float(np.median(np.abs(np.diff(lengths, 3, axis=0))) / norm.ppf(0.75) / np.sqrt(20))}


def fit_latency(robot: Robot, poses: Trajectory, commands: CommandLog) -> int | None:
    """The latency in ticks, by the estimator that exported scripts use."""
    if len(commands) < MIN_SAMPLES or TICK * np.abs(commands[..., 1]).sum() < MIN_TURN:
        return None
    # Weak motors would look late, so the commands are scaled to the turning that they gave.
    turned = uniform_filter1d(displacements(poses)[1], 3 * WINDOW, axis=0)
    asked = uniform_filter1d(TICK * commands[..., 1], 3 * WINDOW, axis=0)
    if (gain := np.linalg.norm(turned) / np.linalg.norm(asked)) < MIN_GAIN:
        return None
    estimator = LatencyEstimator(poses.shape[1], expected=0, most=MAX_LATENCY, radius=robot.radius, tick=TICK)
    for tick in zip(poses[:-1], min(gain, 1) * commands, poses[1:], strict=True):
        estimator.update(*tick)
    return estimator.ticks


def fit_ranges(robot: Robot, poses: Trajectory, segments: Segments, readings: Ranges) -> dict[str, float]:
    """Maximum likelihood: first the beam that best tells hits from misses, and then the errors of the hits."""
    valid, hit = np.isfinite(readings), readings >= 0
    meets = [exact_ranges(robot, poses, segments, spread, readings.shape[1]) >= 0 for spread in SPREADS]
    spread = SPREADS[np.argmax([_bernoulli(hit[valid & x]) + _bernoulli(hit[valid & ~x]) for x in meets])]
    exact, estimates = exact_ranges(robot, poses, segments, spread, readings.shape[1]), {}
    if (valid & ~meets[0] & meets[-1]).sum() >= MIN_SAMPLES:
        estimates["ray_spread"] = float(spread)
    if (empty := valid & (exact < 0)).sum() >= MIN_SAMPLES:
        estimates["ray_spurious"] = float(hit[empty].mean())
    if (occupied := valid & (exact >= 0)).sum() >= MIN_SAMPLES:
        estimates["ray_dropout"] = float(1 - hit[occupied].mean())
    if (both := occupied & hit).sum() >= MIN_SAMPLES:
        errors = minimize(
            lambda x: -range_log_density(robot, readings[both], exact[both], *x).mean(),
            x0=[0.0, 0.03, 0.1],
            bounds=[(-0.5, 0.5), (0, 0.5), (0, 1)],
            method="Nelder-Mead",
        )
        estimates |= dict(zip(("ray_bias", "ray_noise", "ray_outliers"), map(float, errors.x), strict=True))
    return estimates


def range_log_density(
    robot: Robot, readings: np.ndarray, exact: np.ndarray, bias: float, noise: float, outliers: float
) -> np.ndarray:
    """Of true hits, under the model of `sensors.noisy`. A reading at either limit has all the mass beyond it."""
    deviation = RANGE_NOISE * exact + noise + 1e-4
    score = (readings - exact - bias) / deviation
    limits = [readings <= 0, readings >= robot.max_range - 1e-6]
    normal = np.select(limits, [norm.cdf(score), norm.sf(score)], norm.pdf(score) / deviation)
    return np.log((1 - outliers) * normal + np.where(np.any(limits, axis=0), 0, outliers / robot.max_range) + 1e-12)


def fit_encoders(
    robot: Robot, poses: Trajectory, counts: Float[np.ndarray, "samples robots 2"], period: float = TICK
) -> dict[str, float]:
    """`counts` are running totals, read every `period` seconds. `encoder_stale` is the chance for one tick."""
    (driven, turned), steps, estimates = displacements(poses), np.diff(counts, axis=0) / robot.counts_per_metre, {}
    # A robot that stands still repeats its counts too, so only samples in which its poses show it moving are judged.
    speeds = uniform_filter1d(driven, WINDOW, axis=0) / period
    speed_noise = np.sqrt(2) * fit_pose_noise(robot, poses).get("pose_noise", 0) / (WINDOW * period)
    moving = np.abs(speeds) > max(0.6 * np.percentile(np.abs(speeds), 95) + robot.max_speed / 20, 4 * speed_noise)
    if moving.sum() >= MIN_SAMPLES and steps.any():
        estimates["encoder_stale"] = float((steps == 0).all(axis=-1)[moving].mean() ** (TICK / period))
    # Both ends of a window are noisy, in counts and in poses, and would bias least squares. The counts of the window's
    # middle share neither error, so they serve as an instrumental variable.
    difference = steps[..., 1] - steps[..., 0]
    middle = uniform_filter1d(difference, WINDOW, axis=0)
    counted, measured = ((middle * uniform_filter1d(x, 3 * WINDOW, axis=0)).sum() for x in (difference, turned))
    if np.abs(middle).sum() >= MIN_TURN * robot.wheel_base and measured > 0:
        estimates["encoder_base"] = float(counted / measured)
    return estimates


def _bernoulli(outcomes: np.ndarray) -> float:
    """The greatest log-likelihood that one probability gives them."""
    return sum(count * np.log(count / outcomes.size) for count in (outcomes.sum(), (~outcomes).sum()) if count)
