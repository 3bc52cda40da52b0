"""A robot's lag and top speeds, estimated from its commands and poses by the output error method."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares

from covey.sim.robots import TICK, Robot
from covey.testbeds.identification import MIN_SAMPLES, WINDOW, Trajectory, displacements

MAX_LATENCY = 15  # in ticks
MAX_TICKS = 1500  # of a long result, which are enough
MIN_DISTANCE, MIN_TURN = 5.0, 3.0  # the radii and the radians that a model's robots must be told to cover
MIN_SHARE = 0.05  # robots that do less of what they are told count as stuck

Velocities = Float[np.ndarray, "ticks robots 2"]  # (v, w)


def fit_motors(robot: Robot, poses: Trajectory, commands: Velocities) -> tuple[Robot, int] | None:
    """The robot with its measured figures, and the latency in ticks. None if these robots moved too little.

    Each part of a command is scaled, clipped, delayed, and followed with a lag and the robot's limit on acceleration.
    """
    commands, tops = commands[:MAX_TICKS], np.array([robot.max_speed, robot.max_turn_rate])
    asked = TICK * np.abs(commands).sum(axis=(0, 1))
    if len(commands) < MIN_SAMPLES or (asked < (MIN_DISTANCE * robot.radius, MIN_TURN)).any():
        return None
    measured = np.moveaxis(displacements(poses[: len(commands) + 1]), 0, -1) / TICK
    most = TICK * np.array([robot.max_acceleration, robot.max_turn_acceleration])

    def errors(guess: np.ndarray) -> np.ndarray:
        (lag, latency), gains, caps = guess[:2], guess[2:4], guess[4:] * tops
        wanted = np.pad(np.clip(gains * commands, -caps, caps), [(int(latency) + 1, 0), (0, 0), (0, 0)])
        wanted = (latency % 1 * wanted[:-1] + (1 - latency % 1) * wanted[1:])[: len(commands)]
        velocities = np.zeros((len(commands) + 1, *commands.shape[1:]))
        for tick, command in enumerate(wanted):
            change = TICK / (lag + TICK) * (command - velocities[tick])
            velocities[tick + 1] = velocities[tick] + np.minimum(np.maximum(change, -most), most)
        return uniform_filter1d((velocities[1:] - measured) / tops, WINDOW // 2, axis=0).ravel()

    bounds = ([0, 0, 0, 0, 0, 0], [2, MAX_LATENCY, 2, 2, 2, 2])
    fits = [
        least_squares(errors, [0.1, latency, 1, 1, 0.5, 0.5], bounds=bounds, xtol=1e-3, ftol=1e-4)
        for latency in (1.5, 6.5)
    ]
    best = min(fits, key=lambda fit: fit.cost).x
    # A limit that no command came near says nothing, and the gain then stands for the whole range.
    reached = best[4:] * tops < 0.9 * best[2:4] * np.percentile(np.abs(commands), 99, axis=(0, 1))
    if (shares := np.minimum(np.where(reached, best[4:], best[2:4]), 1)).min() < MIN_SHARE:
        return None
    speed, turn = (float(f"{x:.3g}") for x in shares * tops)
    return replace(robot, lag=round(float(best[0]), 3), max_speed=speed, max_turn_rate=turn), round(best[1])
