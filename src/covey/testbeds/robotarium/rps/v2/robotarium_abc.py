"""`rps.robotarium_abc`: the testbed's constants, and what a script reads from its sensors."""

from functools import partialmethod
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from covey.sim.presets import ENCODER_NOISE, GYRO_NOISE, RANGE_NOISE, Disturbances
from covey.sim.robots import TICK
from covey.testbeds.robotarium.constants import ARENA, ROBOT
from covey.testbeds.robotarium.rps.arrays import Poses, Row, Velocities
from covey.testbeds.robotarium.rps.base import Artists, RobotariumBase
from covey.testbeds.robotarium.rps.rays import Ranges, exact_ranges, noisy, rays

if TYPE_CHECKING:
    from matplotlib.axes import Axes


OFFICIAL = Disturbances()
Triples = Annotated[np.ndarray, "3 robots"]
# The rows of a tick's noise, in the order in which the official simulator draws them.
ENCODERS, ACCELEROMETER, GYRO, MAGNETOMETER, ORIENTATION = np.s_[:2, 2:5, 5:8, 8:11, 11:]


class ARobotarium(RobotariumBase):
    """A tick only draws the sensors' noise. A reading is computed when the script asks for it."""

    TIME_STEP = TICK
    MAX_LINEAR_VELOCITY = ROBOT.max_speed
    ROBOT_DIAMETER = ROBOT.diameter
    WHEEL_RADIUS = ROBOT.wheel_radius
    BASE_LENGTH = ROBOT.wheel_base
    MAX_WHEEL_VELOCITY = MAX_LINEAR_VELOCITY / WHEEL_RADIUS
    MAX_ANGULAR_VELOCITY = 2 * MAX_LINEAR_VELOCITY / ROBOT_DIAMETER
    COLLISION_DIAMETER = ROBOT.collision_distance
    COLLISION_OFFSET = ROBOT.collision_reach
    BOUNDARIES = np.outer(ARENA.half, [-1, 1]).ravel()
    CENTER_OFFSET = ROBOT.sensing_centre

    DISTANCE_SENSOR_ERROR = RANGE_NOISE
    DISTANCE_SENSOR_DROPOUT_PROB = OFFICIAL.ray_dropout
    DISTANCE_SENSOR_OUTLIER_PROB = OFFICIAL.ray_outliers
    DISTANCE_SENSOR_RANGE = ROBOT.max_range
    DISTANCE_SENSORS_ORIENTATION = np.vstack([np.transpose(ROBOT.ray_origins), ROBOT.ray_angles])

    ENCODER_COUNTS_PER_REVOLUTION = 28
    MOTOR_GEAR_RATIO = 100.37
    ENCODER_NOISE_STD = ENCODER_NOISE
    IMU_ORIENTATION = np.array([0.05621, -0.0130372, 0.0])
    ACCELEROMETER_NOISE_STDS = np.array([0.012929, 0.012127, 0.052979])
    GYRO_NOISE_STDS = np.array([0.001663, 0.001216, GYRO_NOISE])
    MAGNETOMETER_NOISE_STDS = np.array([3.275843, 2.365798, 5.232685])
    MAGNETOMETER_XY_AVG, MAGNETOMETER_Z_AVG = 6.0712, -39.8594
    ORIENTATION_NOISE_STD = 0.31083

    _robot_handle, _distance_endpoint_patches, _distance_ray_lines = Artists(), Artists(), Artists()

    def __init__(self, poses: Poses, **options: Any) -> None:
        robots = poses.shape[1]
        self.show_obstacles = options.get("show_obstacles", True)
        self.show_arena_boundaries = options.get("show_arena_boundaries", True)
        self.show_robot_patches = options.get("show_robot_patches", True)
        self.show_distance_endpoints = options.get("show_distance_endpoints", True)
        self.show_distance_rays = options.get("show_distance_rays", False)
        self._distance_sensors_enabled = options.get("use_distance_sensors", False)
        self._distances = np.full((7, robots), np.nan)
        self._sensed, self._turn_rates, self._noise = False, np.zeros(robots), np.zeros((12, robots))
        self._counts, self._reported = np.zeros((2, 2, robots))  # the second lags while readings are stale
        self._uncounted: list[tuple[Velocities, Velocities]] = []  # each tick's velocities and encoder noise
        super().__init__(poses, self.BASE_LENGTH, options.get("show_figure", False), options.get("obstacles"))

    @property
    def _axes_handle(self) -> "Axes":
        if not self.show_figure:
            raise AttributeError("There is no figure to draw on. Construct the Robotarium with show_figure=True.")
        return self._axes

    @property
    def _fig(self) -> Any:
        return self._axes_handle.figure

    def robot_colormap(self) -> Any:
        from matplotlib import colormaps

        return colormaps["tab20"]

    def _sense(self, moved: Velocities) -> None:
        world = OFFICIAL if self.initializing else self._harness.disturbances
        if self._distance_sensors_enabled:
            self._distances = self._ranges(world)
        self._sensed, self._turn_rates, counted = True, moved[1], moved
        if world.encoder_base != ROBOT.wheel_base:
            counted = moved * [[1], [world.encoder_base / ROBOT.wheel_base]]
        self._noise = np.random.standard_normal(self._noise.shape)
        self._uncounted.append((counted, self._noise[ENCODERS]))
        if self._harness.disturbances.encoder_stale:
            self._count()
            stale = np.random.random(self.number_of_robots) < world.encoder_stale
            self._reported = np.where(stale, self._reported, self._counts)
        elif len(self._uncounted) >= 256:
            self._count()

    def _ranges(self, world: Disturbances) -> Ranges:
        """A script may change the class's constants, which hold unless a setting says otherwise."""
        dropout, outliers = world.ray_dropout, world.ray_outliers
        dropout = self.DISTANCE_SENSOR_DROPOUT_PROB if dropout == OFFICIAL.ray_dropout else dropout
        outliers = self.DISTANCE_SENSOR_OUTLIER_PROB if outliers == OFFICIAL.ray_outliers else outliers
        body = self.DISTANCE_SENSORS_ORIENTATION, self.ROBOT_DIAMETER, self.CENTER_OFFSET
        true = exact_ranges(self._poses, self.obstacles, *body, self.DISTANCE_SENSOR_RANGE, world.ray_spread)
        errors = self.DISTANCE_SENSOR_ERROR, dropout, outliers, world.ray_bias, world.ray_noise, world.ray_spurious
        return noisy(true, self.DISTANCE_SENSOR_RANGE, *errors)

    def _count(self) -> None:
        velocities, noise = (np.concatenate(x, axis=1) for x in zip(*self._uncounted, strict=True))
        per_radian = self.ENCODER_COUNTS_PER_REVOLUTION * self.MOTOR_GEAR_RATIO / (2 * np.pi)
        counts = self._uni_to_diff(velocities) * self.TIME_STEP * per_radian
        deviations = self.ENCODER_NOISE_STD * np.sqrt(np.maximum(np.abs(counts), 1))
        self._counts += np.round(counts + deviations * noise).reshape(2, -1, self.number_of_robots).sum(axis=1)
        self._uncounted.clear()

    def _reading(self, true: list[Any], deviations: Any, rows: slice) -> Annotated[np.ndarray, "axes robots"]:
        """Every reading is 0 until the first tick."""
        reading = np.reshape(deviations, (-1, 1)) * self._noise[rows]
        for axis, value in enumerate(true if self._sensed else []):
            reading[axis] += value
        return reading

    def get_distances(self) -> Ranges:
        return self._distances.copy()

    def get_distance_endpoints(self) -> Annotated[np.ndarray, "2 rays robots"]:
        if not self._distance_sensors_enabled:
            raise AttributeError("There are no endpoints. Construct the Robotarium with use_distance_sensors=True.")
        origins, directions = rays(self._poses, self.DISTANCE_SENSORS_ORIENTATION)
        ends = origins + np.where(self._distances >= 0, self._distances, np.nan) * directions
        return np.array([np.real(ends), np.imag(ends)])

    def get_encoders(self) -> Annotated[np.ndarray, "2 robots"]:
        if self._uncounted:
            self._count()
        return (self._reported if self._harness.disturbances.encoder_stale else self._counts).astype(np.int32)

    def get_accelerations(self) -> Triples:
        """The official accelerometer feels gravity and the turn, and no change of speed."""
        x, y = np.outer(self.IMU_ORIENTATION[:2], -(self._turn_rates**2))
        return self._reading([x, y, -9.81], self.ACCELEROMETER_NOISE_STDS, ACCELEROMETER)

    def get_gyros(self) -> Triples:
        return self._reading([0, 0, self._turn_rates], self.GYRO_NOISE_STDS, GYRO)

    def get_magnetic_fields(self) -> Triples:
        north = self.MAGNETOMETER_XY_AVG * np.exp(-1j * self._poses[2])
        return self._reading(
            [north.real, north.imag, self.MAGNETOMETER_Z_AVG], self.MAGNETOMETER_NOISE_STDS, MAGNETOMETER
        )

    def get_orientations(self) -> Row:
        return self._reading([np.degrees(self._poses[2])], self.ORIENTATION_NOISE_STD, ORIENTATION)[0] % 360

    def simulate_encoder_readings(self) -> None:
        self._uncounted.append((self._velocities.copy(), np.random.standard_normal(self._velocities.shape)))

    def _redraw(self, rows: slice) -> None:
        self._sensed, self._noise[rows] = True, np.random.standard_normal(self._noise[rows].shape)

    simulate_accelerations = partialmethod(_redraw, ACCELEROMETER)
    simulate_gyros = partialmethod(_redraw, GYRO)
    simulate_magnetometers = partialmethod(_redraw, MAGNETOMETER)
    simulate_orientations = partialmethod(_redraw, ORIENTATION)
