"""Covey's `rps`, set up for the dry run."""

import sys
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from covey.sim.presets import Disturbances, preset_values
from covey.testbeds.robotarium.constants import ROBOT
from covey.testbeds.robotarium.rps.arrays import Poses
from covey.testbeds.robotarium.rps.base import Harness
from covey.testbeds.robotarium.rps.geometry import gaps
from covey.testbeds.robotarium.rps.v2.robotarium import Robotarium
from covey.testbeds.robotarium.rps.v2.start_up import RADIUS, REACH

LOST_EVERY = 40  # ticks


class Undisturbed(Robotarium):
    """Its sensors have no noise, and it places the robots at once, because a start-up would slow every export."""

    disturbances = Disturbances()
    DISTANCE_SENSOR_ERROR = DISTANCE_SENSOR_DROPOUT_PROB = DISTANCE_SENSOR_OUTLIER_PROB = ENCODER_NOISE_STD = 0.0
    GYRO_NOISE_STDS = np.zeros(3)

    def __init__(self, **options: Any) -> None:
        self._harness, self._measurements = Harness(self.disturbances), count(1)
        super().__init__(**options)

    def initialize(self, initial_conditions: Poses) -> None:
        if (gaps(initial_conditions, REACH) < RADIUS).any():
            sys.exit("The start poses are too close for the testbed's start-up.")
        self._poses = initial_conditions
        self._sense(self._velocities.copy())

    @cached_property
    def _axes(self) -> Axes:
        return Figure().add_subplot()  # pyplot takes long to import

    def debug(self) -> None:
        """Without a start-up, it cannot say that the testbed would accept the run."""
        if self._monitor.judged().first_violation is None:
            print("No hard errors detected.")
        else:
            super().debug()


class Disturbed(Undisturbed):
    """With the errors that were fitted to the real testbed, and a pose that is lost now and then."""

    disturbances = Disturbances(**preset_values("testbed", ROBOT))

    def get_poses(self) -> Poses:
        poses = super().get_poses()
        if next(self._measurements) % LOST_EVERY == 0:
            poses[:, 0] = np.nan
        return poses
