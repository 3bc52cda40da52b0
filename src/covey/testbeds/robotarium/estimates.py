"""The `world` settings that a script's result points to."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from covey.sim.presets import PRESETS
from covey.testbeds.identification import (
    MIN_SAMPLES,
    MIN_TURN,
    WINDOW,
    Commands,
    Estimates,
    Segments,
    Trajectory,
    fit_encoders,
    fit_pose_noise,
    fit_ranges,
    motion,
)
from covey.testbeds.robotarium.constants import TICK
from covey.testbeds.robotarium.result import Saved
from covey.testbeds.robotarium.runtime.latency import LatencyEstimator
from covey.testbeds.wheels import fit_wheels

ESTIMATED = [f"world.{name}" for name in PRESETS["testbed"]]
MAX_LATENCY = 60
MIN_GAIN = 0.1  # robots that do less of what they are told count as stuck
MAX_POSE_NOISE = 0.001  # beyond which a wrong heading would pass for an error of the rays
# An estimate must be a value that its setting accepts, however broken the robots were.
LIMITS = {"action_noise": (0, 1), "pose_noise": (0, 0.1), "encoder_base": (0.05, 0.2)}


def estimate(saved: Saved, obstacles: Segments) -> Estimates:
    """By their keys, and without those that this result cannot tell."""
    poses = saved.trajectory.astype(float)
    found = fit_pose_noise(poses)
    if saved.commands is not None and np.isfinite(saved.commands).all():
        commands = saved.commands[: len(poses) - 1]
        if (latency := fit_latency(poses, commands)) is not None:
            found |= {"latency_ticks": latency} | fit_wheels(poses, commands, latency)
    if saved.ranges is not None and found.get("pose_noise", 0) <= MAX_POSE_NOISE:
        found |= fit_ranges(poses[: len(saved.ranges)], obstacles, saved.ranges)
    if saved.encoders is not None and np.isfinite(saved.encoders).all():
        found |= fit_encoders(poses[: len(saved.encoders)], saved.encoders)
    found |= {name: float(np.clip(found[name], *limits)) for name, limits in LIMITS.items() if name in found}
    # Adding 0 turns -0.0 into 0.0.
    return {f"world.{name}": round(found[name], 4) + 0 for name in PRESETS["testbed"] if name in found}


def fit_latency(poses: Trajectory, commands: Commands) -> int | None:
    """The script's own estimator, over every latency that the setting allows."""
    if len(commands) < MIN_SAMPLES or TICK * np.abs(commands[..., 1]).sum() < MIN_TURN:
        return None
    # Weak motors would look late, so the commands are scaled to the turning that they gave.
    turned, asked = (uniform_filter1d(x, 3 * WINDOW, axis=0) for x in (motion(poses)[1], TICK * commands[..., 1]))
    if (gain := np.linalg.norm(turned) / np.linalg.norm(asked)) < MIN_GAIN:
        return None
    estimator = LatencyEstimator(poses.shape[1], expected=0, most=MAX_LATENCY)
    for tick in zip(poses[:-1], min(gain, 1) * commands, poses[1:], strict=True):
        estimator.update(*tick)
    return estimator.ticks
