"""`rps.robotarium`."""

from typing import Any

import numpy as np

from covey.testbeds.robotarium.rps.arrays import Poses, Velocities
from covey.testbeds.robotarium.rps.base import check_arguments
from covey.testbeds.robotarium.rps.checks import InputError, require
from covey.testbeds.robotarium.rps.rules import RuleMonitor
from covey.testbeds.robotarium.rps.v2.misc import generate_initial_poses, generate_random_poses
from covey.testbeds.robotarium.rps.v2.robotarium_abc import ARobotarium
from covey.testbeds.robotarium.rps.v2.start_up import start_up_commands


class Robotarium(ARobotarium):
    _iteration = ARobotarium._tick_count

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
        self._skipped_start_up = (chargers, start.copy()) if skip else None
        self._harness.constructed(self)
        if not skip:
            self.initialize(start)
        self.initializing = False

    def initialize(self, initial_conditions: Poses) -> None:
        for commands in start_up_commands(self.get_poses, initial_conditions):
            if commands is not None:
                self.set_velocities(np.arange(self.number_of_robots), commands)
            self.step()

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
        self._harness.stepped(self)

    def _official_errors(self, monitor: RuleMonitor) -> dict[str, int]:
        names = "robots_too_close", "robots_outside_boundaries", "exceeded_actuator_limits"
        counts = monitor.too_close, monitor.outside, monitor.over_limit
        return {name: count for name, count in zip(names, counts, strict=True) if count}

    def debug(self) -> None:
        self._concluded, monitor = True, self._monitor.judged()
        print(f"The experiment takes {self._iteration * self.TIME_STEP:.2f} s, with its start-up.")
        if monitor.too_close or monitor.outside:
            print("Errors detected: the testbed would reject this run.")
        elif monitor.over_limit:
            print("No hard errors: the testbed would accept this run.")
        else:
            print("No errors or warnings: the testbed would accept this run.")
        if monitor.too_close:
            print(f"  Two robots were too close {monitor.too_close} times, counting each pair in each tick.")
        if monitor.outside:
            print(f"  A robot was outside the arena in {monitor.outside} ticks.")
        if monitor.over_limit:
            print(f"  A command was past the wheel limit in {monitor.over_limit} of {self._iteration} ticks.")
