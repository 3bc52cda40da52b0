"""The controllers that both versions have."""

from collections.abc import MutableSequence
from dataclasses import dataclass
from math import atan2, cos, hypot, pi, sin
from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Function, Points, Poses, Velocities, corner, matched
from covey.testbeds.robotarium.rps.checks import require_not_negative, require_positive
from covey.testbeds.robotarium.rps.geometry import in_frame, shortened, wrap


def position_controller(x_gain: float, y_gain: float, limit: float) -> Function:
    require_positive(x_velocity_gain=x_gain, y_velocity_gain=y_gain)
    require_not_negative(velocity_magnitude_limit=limit)
    gains = np.array([[x_gain], [y_gain]], float)

    def control(states: Points, poses: Points) -> Velocities:
        states, poses = matched("positions and goals", states, 2, poses, 2)
        return shortened(gains * (poses - states), limit)

    return control


def lyapunov(states: Poses, goals: Poses, approach_gain: float, angle_gain: float, rotation_gain: float) -> Velocities:
    """A pose controller in polar coordinates."""
    ahead, left = in_frame(goals[:2] - states[:2], goals[2])
    bearing = np.arctan2(left + 0.0, ahead + 0.0)  # adding zero turns -0 into 0, whose angle is 0
    angle = wrap(bearing - (states[2] - goals[2]))
    gain = approach_gain * np.cos(angle)
    turn = angle_gain * angle + gain * np.sinc(angle / pi) * (angle + rotation_gain * bearing)
    return np.array([gain * np.hypot(ahead, left), turn])


def poses_and_goals(states: Any, goals: Any) -> tuple[Poses, Poses]:
    states = corner(states, 3)
    return matched("poses and goal poses", states, 3, corner(goals, 3, states.shape[-1]), 3)


@dataclass(frozen=True)
class Hybrid:
    """Drive to the goal's position, then turn to its heading."""

    linear_gain: float
    turn_gain: float
    speed_limit: float
    turn_limit: float
    position_error: float
    position_epsilon: float
    rotation_error: float
    bearing_gain: float = 1.0  # version 1 takes the goal's bearing after it has applied the linear gain

    def __post_init__(self) -> None:
        require_positive(linear_velocity_gain=self.linear_gain)
        require_not_negative(angular_velocity_limit=self.turn_limit)

    def __call__(self, states: Poses, goals: Poses, approaching: MutableSequence[Any] | np.ndarray) -> Velocities:
        """It updates `approaching` in place. A loop over a few robots is quicker than NumPy's calls."""
        result = np.zeros((2, states.shape[1]))
        for i, ((dx, dy, turn), heading) in enumerate(
            zip((goals - states).T.tolist(), states[2].tolist(), strict=True)
        ):
            distance, turn = hypot(dx, dy), atan2(sin(turn), cos(turn))
            if approaching[i] and distance > self.position_error - self.position_epsilon:
                ahead, left = cos(heading) * dx + sin(heading) * dy, cos(heading) * dy - sin(heading) * dx
                scale = self.speed_limit / distance if distance > self.speed_limit else 1
                result[0, i] = self.linear_gain * scale * ahead
                result[1, i] = self.turn_limit * atan2(left, self.bearing_gain * ahead) / (pi / 2)
            elif abs(turn) > self.rotation_error:
                approaching[i] = distance > self.position_error
                result[1, i] = self.turn_gain * turn
        return result
