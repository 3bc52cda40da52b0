"""The latency between a command and its effect, estimated from commands and poses.

Exported scripts carry a copy, so this runs on Python 3.10 and imports nothing of Covey or JAX.
"""

import numpy as np

DRIVING_WEIGHT = 0.1  # low, because a robot that corrects a drift in its speed looks late
LEAK = 0.9  # a residual sums about ten ticks, over which an error in motion adds up and a pose's noise does not


class LatencyEstimator:
    """Finds the delay under which the commands explain the team's measured motion best, by least squares."""

    def __init__(self, robots: int, expected: int, most: int, radius: float, tick: float) -> None:
        """`expected` and `most` are latencies in ticks of `tick` seconds. A turn counts as an arc of `radius`."""
        self._weights = np.array([DRIVING_WEIGHT, radius])
        self._moves, self._residuals = np.zeros((2, most + 1, robots, 2))  # a row for each delay
        self._errors, self._count = np.zeros(most + 1), 0
        self._from_expected, self._tick = np.abs(np.arange(most + 1) - expected), tick

    def update(self, before: np.ndarray, commands: np.ndarray, after: np.ndarray) -> None:
        """`commands` were sent between these two measurements of the poses, which are not finite for a lost robot."""
        self._moves = np.concatenate([[self._tick * commands], self._moves[:-1]])
        x, y, turned = (after - before).T
        moved = [x * np.cos(before[:, 2]) + y * np.sin(before[:, 2]), (turned + np.pi) % (2 * np.pi) - np.pi]
        errors = self._weights * (np.transpose(moved) - self._moves)
        self._residuals = LEAK * self._residuals + np.where(np.isfinite(errors), errors, 0)
        self._errors += (self._residuals**2).sum(axis=(1, 2))
        self._count += 1

    @property
    def ticks(self) -> int:
        """While there is little evidence, this stays near the latency that was expected.

        Before any motion it is 0, so that the first tick on a simulator without latency is predicted exactly.
        """
        if not self.informed:
            return 0
        return int(((self._errors + 1e-12) * (1 + self._from_expected / (1 + self._count))).argmin())

    @property
    def informed(self) -> bool:
        """Whether the commands have varied enough to tell one delay from another."""
        return bool(np.ptp(self._errors) > 1e-10)
