"""What the `Robotarium` classes of both versions share: the order of calls, motion, the log and the figure."""

from functools import cached_property
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import InputError, Poses, Velocities, require
from covey.testbeds.robotarium.rps.disturbance import Disturbance
from covey.testbeds.robotarium.rps.motion import Motion
from covey.testbeds.robotarium.rps.room import Room
from covey.testbeds.robotarium.rps.rules import Log

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from covey.testbeds.robotarium.rps.v2.start_up import StartUp


def check_arguments(robots: Any, start: Any, others: dict[str, Any], **switches: Any) -> None:
    require(
        "number_of_agents" not in others,
        "number_of_agents belongs to the Robotarium's interface of 2019, which neither the testbed nor Covey runs. "
        "Write number_of_robots, and leave out save_data and update_time.",
    )
    require(isinstance(robots, int), f"number_of_robots must be a Python int, not {type(robots).__name__}.")
    Testbed._room.requested(robots)
    for name, value in switches.items():
        require(isinstance(value, bool), f"{name} must be True or False, not {value!r}.")
    require(isinstance(start, np.ndarray), f"initial_conditions must be a NumPy array, not {type(start).__name__}.")
    require(robots >= 0, "Give number_of_robots, as in Robotarium(number_of_robots=4).")
    require(
        start.size == 0 or start.shape == (3, robots),
        f"initial_conditions must have the shape (3, {robots}), with x, y and heading as rows, not {start.shape}.",
    )
    require(np.isfinite(start).all(), "initial_conditions must be finite, but they hold NaN or infinity.")


class Artists:
    """An attribute that holds some of the simulator's own drawings. The room sets it when it makes the figure."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, testbed: "Testbed | None", owner: type) -> Any:
        if testbed is None:
            return self
        testbed._axes  # noqa: B018
        if self._name not in vars(testbed):
            raise AttributeError(f"{self._name} is not drawn with the options that this Robotarium was given.")
        return vars(testbed)[self._name]


class Testbed:
    _room = Room()  # `modules.install` replaces it
    _counted_from = 0  # a script may reset the official count of iterations
    _skipped_start_up: "StartUp | None" = None

    def __init__(self, poses: Poses, wheel_base: float, show_figure: bool, obstacles: Any = None) -> None:
        self.number_of_robots = robots = poses.shape[1]
        self.show_figure, self.obstacles, self.initializing = show_figure, obstacles, False
        self._poses, self._velocities, self._leds = poses, np.zeros((2, robots)), np.zeros((3, robots))
        self._log, self._concluded = Log(robots, wheel_base), False
        self._checked_poses_already = False
        self._motion = Motion(robots, wheel_base)
        settings, seed = self._room.disturbances, [self._room.seed, len(self._room.testbeds)]
        self._disturbance = Disturbance(settings, seed, robots) if settings.disturbed else None
        self._room.testbeds.append(self)

    @cached_property
    def _axes(self) -> "Axes":
        return self._room.axes(self)

    @property
    def _called_step_already(self) -> bool:
        return not self._checked_poses_already

    @_called_step_already.setter
    def _called_step_already(self, called: bool) -> None:
        """Scripts set both official flags to get round the order of calls. The other one suffices here."""

    def _measure(self) -> Poses:
        if self._checked_poses_already:
            raise InputError("get_poses() was called twice in one tick. Call step() in between, or keep the poses.")
        self._checked_poses_already = True
        return self._poses if self._disturbance is None or self.initializing else self._disturbance.measure(self._poses)

    def _is_finite(self, velocities: Velocities) -> bool:
        if finite := isfinite(np.vdot(velocities, velocities)) or bool(np.isfinite(velocities).all()):
            return finite
        columns = np.flatnonzero(~np.isfinite(velocities).all(axis=0)).tolist()
        self._room.refuse(f"set_velocities got NaN or infinity in the columns {columns}. Look for a division by zero.")
        return False

    def _move(self) -> Velocities:
        """One tick of motion. It returns the velocities that the robots had."""
        if not self._checked_poses_already:
            raise InputError("step() was called without get_poses(). Call get_poses() once before each step().")
        self._checked_poses_already = False
        poses, asked, motion = self._poses, self._velocities, self._motion
        if self.initializing:
            self._log.start_up_ticks += 1
        else:
            self._log.add(poses, asked)
        if self._disturbance and not self.initializing:
            self._velocities = motion.limited(asked)
            wheels = self._disturbance.gains * motion.to_wheels(self._disturbance.send(self._velocities))
            return motion(poses, motion.from_wheels(wheels))
        self._velocities = motion(poses, asked)
        return self._velocities.copy()  # `set_velocities` writes into the original

    # Scripts call these methods of the official class.
    def _threshold(self, dxu: Velocities) -> Velocities:
        return self._motion.limited(dxu)

    def _uni_to_diff(self, dxu: Velocities) -> Velocities:
        return self._motion.to_wheels(dxu)

    def _diff_to_uni(self, dxdd: Velocities) -> Velocities:
        return self._motion.from_wheels(dxdd)
