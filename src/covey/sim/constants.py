"""The Robotarium's measurements and limits, in metres, seconds and radians. Importing them does not import JAX."""

import numpy as np

TICK = 0.033
ARENA = (1.6, 1.0)  # half its width and height
WAYPOINT_BOX = (1.5, 0.9)
BODY_DIAMETER = 0.11
WHEEL_RADIUS = 0.016
WHEEL_BASE = 0.11
TOP_SPEED = 0.2  # of a wheel's rim
MAX_ROBOTS = 50
TESTBED_ROBOTS, TESTBED_SECONDS = 20, 900

# An experiment is rejected if the points this far ahead of two centres come within this distance.
COLLISION_REACH = 0.025
COLLISION_DISTANCE = 0.135

MAX_RANGE, NO_HIT = 1.2, -1.0
SENSING_CENTRE = 0.01  # ahead of the centre
RAY_ORIGINS = np.array([(-0.04, 0.04), (0, 0.06), (0.04, 0.05), (0.05, 0), (0.04, -0.05), (0, -0.06), (-0.04, -0.04)])
RAY_ANGLES = np.pi * np.array([1, 0.5, 0.25, 0, -0.25, -0.5, -1])
DROPOUT_PROB, OUTLIER_PROB, RANGE_NOISE = 0.035, 0.014, 0.03
COUNTS_PER_METRE = 28 * 100.37 / (2 * np.pi * WHEEL_RADIUS)
ENCODER_NOISE, GYRO_NOISE = 0.25, 0.002372

# The polygons that a picture draws under and over a robot's round body, in body radii.
WHEELS = [(-0.5, -1.15), (0.5, -1.15), (0.5, 1.15), (-0.5, 1.15)]
ARROW = [(0.75, 0), (-0.45, 0.5), (-0.15, 0), (-0.45, -0.5)]
