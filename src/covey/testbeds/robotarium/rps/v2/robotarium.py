"""`rps.robotarium`."""

from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import InputError, Poses, Velocities, require
from covey.testbeds.robotarium.rps.testbed import check_arguments
from covey.testbeds.robotarium.rps.v2.misc import generate_initial_poses, generate_random_poses
from covey.testbeds.robotarium.rps.v2.robotarium_abc import ARobotarium
from covey.testbeds.robotarium.rps.v2.start_up import StartUp, drive_to

__all__ = ["Robotarium"]


class Robotarium(ARobotarium):
    def __init__(self, **kwargs: Any) -> None:
        robots, start = kwargs.get("number_of_robots", -1), kwargs.get("initial_conditions", np.empty(0))
        switches = {x: kwargs[x] for x in ("show_figure", "sim_in_real_time", "use_distance_sensors") if x in kwargs}
        check_arguments(robots, start, kwargs, **switches)
        if (obstacles := kwargs.get("obstacles")) is not None and np.size(obstacles):
            shape = np.shape(obstacles)
            require(shape[1:] == (2, 2), f"obstacles must have the shape (M, 2, 2), two ends a segment, not {shape}.")
        width, height = 2 * self.BOUNDARIES[1::2] - self.ROBOT_DIAMETER
        chargers = generate_initial_poses(robots, width, height)
        start = np.array(start, float) if start.size else generate_random_poses(robots, 0.5, 2.75, 1.75)
        skip = kwargs.get("skip_initialization", False)
        super().__init__(start if skip else chargers, **kwargs)
        self.initializing = not skip
        self._skipped_start_up = StartUp(chargers, start.copy()) if skip else None
        self._room.constructed(self)
        if not skip:
            self.initialize(start)
        self.initializing = False

    def initialize(self, initial_conditions: Poses) -> None:
        drive_to(self, initial_conditions)

    def get_poses(self) -> Poses:
        return self._measure().copy()

    def set_velocities(self, ids: Any, velocities: Velocities) -> None:
        velocities = np.asarray(velocities, float)
        if velocities.ndim != 2 or velocities.shape[1] > self.number_of_robots:
            raise self._misfit(ids, velocities)
        if self._is_finite(velocities):
            try:
                self._velocities[:, ids] = velocities
            except (ValueError, IndexError):
                raise self._misfit(ids, velocities) from None

    def _misfit(self, ids: Any, velocities: np.ndarray) -> InputError:
        return InputError(
            f"set_velocities needs a list of whole-number ids from 0 to {self.number_of_robots - 1}, and velocities of "
            f"the shape (2, {np.size(ids)}), with v and w as rows and one column an id. It got the ids "
            f"{np.asarray(ids).tolist()} and the shape {velocities.shape}."
        )

    def step(self) -> None:
        self._sense(self._move())
        self._room.stepped(self)

    @property
    def _iteration(self) -> int:
        return self._log.start_up_ticks + self._log.ticks - self._counted_from

    @_iteration.setter
    def _iteration(self, count: int) -> None:
        self._counted_from += self._iteration - count

    @property
    def _errors(self) -> dict[str, int]:
        names = "robots_too_close", "robots_outside_boundaries", "exceeded_actuator_limits"
        return {name: count for name, count in zip(names, self._log.verdict()[:3], strict=True) if count}

    @_errors.setter
    def _errors(self, errors: Any) -> None:
        """A script may clear them between episodes, which does not undo a violation."""

    def debug(self) -> None:
        self._concluded, verdict = True, self._log.verdict()
        print(f"The experiment takes {self._iteration * self.TIME_STEP:.2f} s, with its start-up.")
        if verdict.too_close or verdict.outside:
            print("Errors detected: the testbed would reject this run.")
        elif verdict.over_limit:
            print("No hard errors: the testbed would accept this run.")
        else:
            print("No errors or warnings: the testbed would accept this run.")
        if verdict.too_close:
            print(f"  Two robots were too close {verdict.too_close} times, counting each pair in each tick.")
        if verdict.outside:
            print(f"  A robot was outside the arena in {verdict.outside} ticks.")
        if verdict.over_limit:
            print(f"  A command was past the wheel limit in {verdict.over_limit} of {self._iteration} ticks.")
