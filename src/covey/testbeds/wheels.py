"""Wheel error and action noise, estimated from commands and noisy poses by maximum likelihood.

Commands react to noise, which biases least squares. The likelihood does not have that bias, because it judges each tick
by what the earlier ones predict (the prediction error method). The wheels' gains are a random effect, so the
uncertainty of each does not count towards their spread. The motors' impulse response is fitted too, or a motor that is
slow to respond would pass for a weak one.
"""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import block_diag, cholesky_banded, get_lapack_funcs
from scipy.optimize import minimize_scalar

from covey.sim.robots import TICK, Robot
from covey.testbeds.identification import MIN_SAMPLES, CommandLog, Trajectory, displacements, fit_pose_noise

NOISE_TICKS = 30  # for which one draw of action noise lasts
BEFORE, AFTER = 4, 12  # the ticks about the latency within which a command has its effect
ROUNDING = 1e-5  # the least error in a tick's motion, in metres
ROUNDS = 4  # of fitting the gains, the noise and the saturated ticks in turn
MIN_USABLE = 0.2  # the share of ticks in which no wheel may be near its limit
MAX_UNCERTAINTY = 0.02  # of the wheel error, as a standard error. With more, no estimate is given
ERRORS = np.linspace(0, 1, 2001)  # the wheel errors that are tried

Series = Float[np.ndarray, "ticks columns"]
Usable = Bool[np.ndarray, "robots ticks"]
Gains = Float[np.ndarray, "robots 2"]


@dataclass(frozen=True)
class Noise:
    """The errors in a robot's measured driving, or in its turning, from each tick to the next."""

    pose: float
    independent: float  # in each tick
    action: float = 0.03

    def whitened(self, series: Series, usable: Bool[np.ndarray, " ticks"]) -> tuple[Series, float]:
        """The prediction errors in units of their standard deviations, and the sum of those deviations' logs."""
        autocovariance = (TICK * self.action) ** 2 * np.linspace(1, 0, NOISE_TICKS, endpoint=False)
        autocovariance[:2] += 2 * self.pose**2 + self.independent**2, -(self.pose**2)
        bands = np.tile(autocovariance[:, None], len(series))
        bands[0, ~usable] = 1e6  # so that they count for nothing
        factor = cholesky_banded(bands, lower=True)
        return get_lapack_funcs(["tbtrs"])[0](factor, series, uplo="L")[0], float(np.log(factor[0]).sum())

    def fitted(self, residuals: Float[np.ndarray, "robots ticks"], usable: Usable) -> "Noise":
        def cost(log_action: float) -> float:
            noise = replace(self, action=np.exp(log_action))
            fits = map(noise.whitened, residuals[..., None], usable)
            return sum((errors**2).sum() / 2 + log_scale for errors, log_scale in fits)

        best = minimize_scalar(cost, bounds=(np.log(1e-5), 0), options={"xatol": 0.02})
        return replace(self, action=float(np.exp(best.x)))  # pyright: ignore[reportAttributeAccessIssue]


def fit_wheels(robot: Robot, poses: Trajectory, commands: CommandLog, latency: int) -> dict[str, float]:
    """Wheel error is left out unless the result determines it."""
    delays = np.arange(max(latency - BEFORE, 0), latency + AFTER + 1)
    if len(commands) - delays[-1] < MIN_SAMPLES:
        return {}
    travel = TICK * np.array([[0.5, 0.5], [-1 / robot.wheel_base, 1 / robot.wheel_base]])  # wheels to motion
    moved = displacements(poses)[:, delays[-1] :].transpose(2, 0, 1)  # [robots, 2, ticks]
    speeds = TICK * commands.swapaxes(0, 1) @ np.linalg.inv(travel).T
    delayed = speeds[:, np.arange(delays[-1], len(commands))[:, None] - delays]  # [robots, ticks, delays, 2]
    position = fit_pose_noise(robot, poses)["pose_noise"]
    heading = position / robot.diameter  # its noise also turns some of a position's sideways noise into driving
    noises = [Noise(position, ROUNDING + position * heading), Noise(heading, ROUNDING / robot.diameter)]
    response, gains, usable = 1.0 * (delays == latency), np.ones((len(moved), 2)), np.ones(moved[:, 0].shape, bool)
    error = uncertainty = np.inf
    for _ in range(ROUNDS):
        error, uncertainty, gains, response = _fit_gains(travel, moved, delayed, response, gains, usable, noises)
        residuals = moved - travel @ (response @ delayed * gains[:, None]).swapaxes(1, 2)
        noises = [noise.fitted(residuals[:, axis], usable) for axis, noise in enumerate(noises)]
        # A wheel at its limit shows neither its gain nor the noise.
        wheels = delayed[:, :, latency - delays[0]] * gains[:, None]
        usable = np.abs(wheels).max(axis=-1) + 2.5 * noises[0].action < 0.95 * robot.max_speed
        if usable.sum() < max(MIN_SAMPLES, MIN_USABLE * usable.size):
            return {}
    return {"action_noise": noises[0].action} | ({"wheel_error": error} if uncertainty <= MAX_UNCERTAINTY else {})


def _fit_gains(
    travel: Float[np.ndarray, "2 2"],
    moved: Float[np.ndarray, "robots 2 ticks"],
    delayed: Float[np.ndarray, "robots ticks delays 2"],
    response: Float[np.ndarray, " delays"],
    gains: Gains,
    usable: Usable,
    noises: list[Noise],
) -> tuple[float, float, Gains, Float[np.ndarray, " delays"]]:
    """One Gauss-Newton step. Returns the wheel error, its uncertainty, the gains and the team's impulse response."""
    changes = np.diff(np.eye(len(response)))  # those of the response that keep its sum at 1

    def products(robot: int, axis: int) -> np.ndarray:
        by_wheel = response @ delayed[robot] * travel[axis]
        by_change = delayed[robot] @ (gains[robot] * travel[axis]) @ changes
        columns = np.column_stack([by_wheel, by_change, moved[robot, axis] - by_wheel.sum(axis=1)])
        whitened = noises[axis].whitened(columns, usable[robot])[0]
        return whitened.T @ whitened

    # The normal equations, from which the response is eliminated, as all robots share it.
    each = np.array([products(robot, 0) + products(robot, 1) for robot in range(len(moved))])
    cross, shared = each[:, :2, 2:-1].reshape(gains.size, -1), each[:, 2:-1, 2:].sum(axis=0)
    inverse = np.linalg.pinv(shared[:, :-1], hermitian=True)
    information = block_diag(*each[:, :2, :2]) - cross @ inverse @ cross.T
    error, uncertainty, offsets = _spread(information, each[:, :2, -1].ravel() - cross @ inverse @ shared[:, -1])
    response = response + changes @ inverse @ (shared[:, -1] - cross.T @ offsets)
    return error, uncertainty, 1 + offsets.reshape(-1, 2), response


def _spread(
    information: Float[np.ndarray, "wheels wheels"], score: Float[np.ndarray, " wheels"]
) -> tuple[float, float, Float[np.ndarray, " wheels"]]:
    """The wheel error of greatest marginal likelihood, its uncertainty, and each gain's expected offset from 1."""
    precisions, axes = np.linalg.eigh(information)
    precisions, score = np.maximum(precisions, 1e-9), score @ axes
    variances = ERRORS[:, None] ** 2 / 3  # of a uniform draw
    offsets = variances * score / (1 + variances * precisions)
    best = (np.log1p(variances * precisions) - offsets * score).sum(axis=1).argmin()
    return float(ERRORS[best]), float(np.sqrt(3 * np.sqrt(2 / (precisions**2).sum()))), axes @ offsets[best]
