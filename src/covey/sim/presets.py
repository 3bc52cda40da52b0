"""The `world` settings that disturb robots and their sensors, and the presets of them. This does not import JAX."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from annotated_types import Interval

from covey.errors import require_known
from covey.sim.robots import ROBOTARIUM_ROBOT, Robot

Preset = Literal["none", "mild", "moderate", "severe", "testbed"]
MAX_POSE_NOISE = 0.1
Disturbance = Literal["action_noise", "pose_noise", "latency_ticks", "wheel_error"]
DISTURBANCES = get_args(Disturbance)
Share = Annotated[float, Interval(ge=0, le=1)]
# The sensor errors that have no setting. Like the settings' defaults, they are the official simulator's.
RANGE_NOISE, ENCODER_NOISE, GYRO_NOISE = 0.03, 0.25, 0.002372

# Action noise, pose noise, latency and wheel error. The severe level's action noise is JaxRobotarium's.
_STEPS = {
    "none": (0.0, 0.0, 0, 0.0),
    "mild": (0.0, 0.005, 3, 0.05),
    "moderate": (0.03, 0.01, 6, 0.1),
    "severe": (0.1, 0.02, 12, 0.2),
}
LADDER = {name: dict(zip(DISTURBANCES, sizes, strict=True)) for name, sizes in _STEPS.items()}
# What benchmarks/fit_testbed.py fits to a public recording of a real robot. See docs/results/robustness.md.
_FITTED = {
    "pose_noise": 0.0002,
    "latency_ticks": 8,
    "ray_dropout": 0.24,
    "ray_spurious": 0.26,
    "ray_outliers": 0.11,
    "ray_spread": 0.06,
    "ray_bias": 0.043,
    "ray_noise": 0.033,
    "encoder_stale": 0.43,
    "encoder_base": 0.104,
}
PRESETS = LADDER | {"testbed": LADDER["mild"] | _FITTED}  # the mild level stands in for what could not be fitted


@dataclass(frozen=True, kw_only=True)
class Disturbances:
    preset: Preset = "none"
    """A named set of disturbances. `mild`, `moderate` and `severe` are disturbance levels, which set `action_noise`,
    `pose_noise`, `latency_ticks` and `wheel_error`. `testbed` also sets the errors of the range sensors and encoders. A
    preset undoes an earlier preset and clears `drawn`. A setting that is given with it or after it overrides it.
    Its pose noise scales with the smallest robot's size, and its action noise with the slowest robot's speed."""
    action_noise: Share = 0.0
    """The standard deviation of Gaussian noise on the linear velocity (m/s) and the angular velocity (rad/s). It is
    added after the safety filter and before the wheel limit, and drawn once in each time step, as in JaxRobotarium."""
    pose_noise: Annotated[float, Interval(ge=0, le=MAX_POSE_NOISE)] = 0.0
    """The standard deviation of Gaussian noise on each measured position, in metres. It is drawn at every tick, and the
    heading gets this value divided by the robot's diameter, in radians."""
    latency_ticks: Annotated[int, Interval(ge=0, le=60)] = 0
    """The number of ticks between the computing of a command and its effect on the wheels."""
    wheel_error: Share = 0.0
    """The largest error in a wheel's gain. Each episode draws every wheel's gain uniformly within this distance of 1.
    """
    drawn: Annotated[tuple[Disturbance, ...], f"a list of any of {', '.join(DISTURBANCES)}, in quotes"] = ()
    """The disturbances that get domain randomisation. Each episode draws their sizes uniformly from 0 to their
    settings."""
    ray_dropout: Share = 0.035
    """The probability that a ray of a range sensor misses its hit. At 1 the rays report only spurious hits."""
    ray_spurious: Share = 0.0
    """The probability that a ray with nothing in reach reads a uniform random distance."""
    ray_outliers: Share = 0.014
    """The probability that a hit reads a uniform random distance."""
    ray_spread: Annotated[float, Interval(ge=0, le=0.5)] = 0.0
    """The angle to each side of a ray within which it still hits a robot, in radians. It does not apply to a task's
    obstacles, which are virtual."""
    ray_bias: Annotated[float, Interval(ge=-0.5, le=0.5)] = 0.0
    """A distance that is added to every hit, in metres."""
    ray_noise: Annotated[float, Interval(ge=0, le=0.5)] = 0.0
    """A distance that is added to the standard deviation of a hit, in metres. Without it, the deviation is 3% of the
    hit's distance."""
    encoder_stale: Share = 0.0
    """The probability at each tick that the wheel encoders repeat their last reading. The counts then arrive late."""
    encoder_base: Annotated[float, Interval(ge=0.05, le=0.2)] = ROBOTARIUM_ROBOT.wheel_base
    """The distance between the wheels that the encoders' counts imply, in metres. It does not change any motion.
    Another robot's counts are off by the same share as those of the Robotarium's robot."""

    @property
    def disturbed(self) -> bool:
        return any(getattr(self, name) for name in DISTURBANCES)


def preset_values(preset: str, robot: Robot) -> dict[str, Any]:
    """What a preset sets, for robots that are at least as large and as fast as this one."""
    require_known("world.preset", preset, PRESETS)
    values = PRESETS[preset]
    return values | {
        "action_noise": min(round(values["action_noise"] * robot.relative_speed, 6), 1.0),
        "pose_noise": min(round(values["pose_noise"] * robot.relative_size, 6), MAX_POSE_NOISE),
        "drawn": (),
    }


def undone_by(preset: str, before: Mapping[str, Any]) -> set[str]:
    """The settings that a preset takes over: its own, and whatever the preset of the settings `before` it had set."""
    for name in (preset, earlier := before.get("preset", "none")):
        require_known("world.preset", name, PRESETS)
    return {"drawn", *PRESETS[preset], *(name for name, x in PRESETS[earlier].items() if before.get(name) == x)}
