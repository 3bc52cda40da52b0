"""The latency between a command and its effect, estimated from commands and poses."""

import numpy as np

# Of metres driven and radians turned. Driving counts for little, as a robot that fights a drift in speed looks late.
WEIGHTS = np.array([0.1, 0.055])
LEAK = 0.9  # a residual sums about ten ticks' motion, which grows with them while a pose's noise does not


class LatencyEstimator:
    """Finds the delay under which the commands explain the team's measured motion best, by least squares."""

    def __init__(self, robots: int, expected: int, most: int, tick: float = 0.033) -> None:
        self._moves, self._residuals = np.zeros((2, most + 1, robots, 2))  # a row for each delay
        self._errors, self._count = np.zeros(most + 1), 0
        self._surprise, self._tick = np.abs(np.arange(most + 1) - expected), tick

    def update(self, before: np.ndarray, commands: np.ndarray, after: np.ndarray) -> None:
        """`commands` were sent between these two measurements of the poses, which are not finite for a lost robot."""
        self._moves = np.concatenate([[self._tick * commands], self._moves[:-1]])
        x, y, turned = (after - before).T
        moved = [x * np.cos(before[:, 2]) + y * np.sin(before[:, 2]), (turned + np.pi) % (2 * np.pi) - np.pi]
        errors = WEIGHTS * (np.transpose(moved) - self._moves)
        self._residuals = LEAK * self._residuals + np.where(np.isfinite(errors), errors, 0)
        self._errors += (self._residuals**2).sum(axis=(1, 2))
        self._count += 1

    @property
    def ticks(self) -> int:
        """While there is little evidence, this stays near the latency that was expected.

        With none it is 0, so that a simulator's first tick is predicted exactly. The first motion settles that.
        """
        if not self.informed:
            return 0
        return int(((self._errors + 1e-12) * (1 + self._surprise / (1 + self._count))).argmin())

    @property
    def informed(self) -> bool:
        """Whether the commands have varied enough to tell one delay from another."""
        return bool(np.ptp(self._errors) > 1e-10)
