"""A robot's TOML file. Importing this does not import JAX."""

import math
import reprlib
import tomllib
from typing import Any, NamedTuple

from covey.errors import CoveyError, require_known, require_whole
from covey.sim.fleet import BODY, Model
from covey.sim.robots import TICK, Robot, all_round

MAX_RAYS = 64
DRIVES = ("differential", "holonomic")
REQUIRED = ("radius", "max_speed", "max_turn_rate")


class Limits(NamedTuple):
    """Wide enough for any robot in a room, and narrow enough to catch millimetres, degrees and milliseconds."""

    least: float
    most: float
    unit: str


LIMITS = {
    "radius": Limits(0.01, 2, "metres"),
    "max_speed": Limits(0.005, 10, "metres a second"),
    "max_turn_rate": Limits(0.05, 15, "radians a second"),
    "wheel_base": Limits(0.005, 4, "metres"),
    "max_acceleration": Limits(0.01, 100, "metres a second squared"),
    "lag": Limits(0, 2, "seconds"),
    "max_range": Limits(0.01, 50, "metres"),
    "wheel_radius": Limits(0.001, 1, "metres"),
    "encoder_counts": Limits(1, 1e7, "counts in a turn of a wheel"),
    "ray_angles": Limits(-2 * math.pi, 2 * math.pi, "radians"),
}
KEYS = ("drive", *LIMITS, "rays")


def parse(content: bytes) -> Model:
    try:
        keys = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise CoveyError("it is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise CoveyError(f"it is not valid TOML: {error}. Lines look like radius = 0.1.") from error
    for key in keys:
        require_known("key", key, KEYS)
    if missing := [key for key in REQUIRED if key not in keys]:
        raise CoveyError(f"it lacks {' and '.join(missing)}, which every robot needs.")
    keys = {key: x for key, x in keys.items() if key in REQUIRED or not _is_default(key, x)}
    drives = keys.get("drive", Robot.drive)
    for drive in (drives := drives if isinstance(drives, list) and drives else [drives]):
        require_known("drive", drive, DRIVES)
    ranges = {key: _range(key, keys[key]) for key in BODY if key in keys} | {"drive": (min(drives), max(drives))}
    low, high = (Robot(**{key: ends[end] for key, ends in ranges.items()}, **_sensors(keys)) for end in (0, 1))
    if low.wheel_base > high.diameter:
        raise CoveyError(
            f"wheel_base ({low.wheel_base:g}) is wider than the body, whose radius is {high.radius:g}. The radius is "
            "that of a circle that holds the whole robot, about the middle of its axle."
        )
    if low.max_speed * TICK > high.radius:
        raise CoveyError(
            f"at max_speed ({low.max_speed:g}) the robot covers more than its radius in a tick, which the safety "
            f"filter cannot guard. Give metres a second, and at most {high.radius / TICK:.2g}."
        )
    return Model(low, high)


def text_of(robot: Robot) -> str:
    """A file that `parse` reads as this robot, less what only the Robotarium's has."""
    values = {key: getattr(robot, key) for key in LIMITS if not _is_default(key, getattr(robot, key))}
    lines = [f"{key} = {list(x) if isinstance(x, tuple) else x}" for key, x in values.items()]
    return "\n".join([f'drive = "{robot.drive}"', *lines, ""])


def _is_default(key: str, value: Any) -> bool:
    return not isinstance(value, bool) and value == getattr(Robot, key, None)


def _number(key: str, value: Any) -> float:
    least, most, unit = LIMITS[key]
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise CoveyError(
            f"{key} must be a number of {unit}, from {least:.3g} to {most:.3g}, not {reprlib.repr(value)}."
        )
    return float(value)


def _range(key: str, value: Any) -> tuple[float, float]:
    low, high = (_number(key, x) for x in (value if isinstance(value, list) and len(value) == 2 else [value, value]))
    if low > high:
        raise CoveyError(f"the range of {key} must be [least, greatest], not {value}.")
    return low, high


def _sensors(keys: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {
        x: _number(x, keys[x]) for x in ("max_range", "wheel_radius", "encoder_counts") if x in keys
    }
    if "rays" in keys and "ray_angles" in keys:
        raise CoveyError("give either rays, which are spread evenly, or ray_angles.")
    if "rays" in keys:
        require_whole("rays", keys["rays"], 1, MAX_RAYS)
        found["ray_angles"] = all_round(keys["rays"])
    elif "ray_angles" in keys:
        if not (isinstance(angles := keys["ray_angles"], list) and 1 <= len(angles) <= MAX_RAYS):
            raise CoveyError(f"ray_angles must be a list of 1 to {MAX_RAYS} angles, such as [-0.5, 0, 0.5].")
        found["ray_angles"] = tuple(_number("ray_angles", angle) for angle in angles)
    if "ray_angles" in found and "max_range" not in found:
        raise CoveyError("it has rays, and lacks their max_range.")
    if "encoder_counts" in found and "wheel_radius" not in found:
        raise CoveyError("it has encoder_counts, and lacks the wheel_radius that turns them into metres.")
    return found
