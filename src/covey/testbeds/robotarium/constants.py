"""The Robotarium's measurements and limits, under short names. Importing them does not import JAX."""

import numpy as np

from covey.sim.arena import ROBOTARIUM_ARENA
from covey.sim.presets import ENCODER_NOISE, GYRO_NOISE, RANGE_NOISE, Disturbances  # noqa: F401
from covey.sim.robots import ARROW, MAX_ROBOTS, NO_HIT, ROBOTARIUM_ROBOT, TICK, WHEELS  # noqa: F401

TESTBED_ROBOTS, TESTBED_SECONDS = 20, 900

ROBOT, ARENA = ROBOTARIUM_ROBOT, ROBOTARIUM_ARENA.half
BODY_DIAMETER, WHEEL_RADIUS, WHEEL_BASE, TOP_SPEED = (
    ROBOT.diameter,
    ROBOT.wheel_radius,
    ROBOT.wheel_base,
    ROBOT.max_speed,
)
COLLISION_REACH, COLLISION_DISTANCE = ROBOT.collision_reach, ROBOT.collision_distance
MAX_RANGE, SENSING_CENTRE, COUNTS_PER_METRE = ROBOT.max_range, ROBOT.sensing_centre, ROBOT.counts_per_metre
DROPOUT_PROB, OUTLIER_PROB = Disturbances.ray_dropout, Disturbances.ray_outliers
RAY_ORIGINS, RAY_ANGLES = np.array(ROBOT.ray_origins), np.array(ROBOT.ray_angles)
