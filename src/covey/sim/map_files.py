"""A ROS occupancy map: a YAML file and its image, read as nav2's map server reads them."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jaxtyping import Bool
from PIL import Image

from covey.errors import CoveyError, require_known
from covey.sim.maps import MAX_SIDE, Map

UNKNOWN = 205  # the grey that the map saver writes, which its own default `free_thresh` would read as free
MODES = ("trinary", "scale", "raw")
FLAGS = {"0": False, "1": True, "false": False, "true": True}
REQUIRED = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")


def parse(content: bytes, path: Path) -> tuple[Map, dict[str, bytes]]:
    """Return the map, and the files of a copy in which the image lies beside the YAML file."""
    keys = _keys(content)
    image = path.parent / keys["image"]
    try:
        pixels = image.read_bytes()
    except (OSError, ValueError) as error:
        raise CoveyError(f"its image {image} cannot be read: {getattr(error, 'strerror', error)}.") from error
    free = _free(_opened(pixels, image), keys)
    copy = yaml.safe_dump(keys | {"image": image.name}, sort_keys=False, default_flow_style=None)
    return Map.of(free[::-1], keys["resolution"], tuple(keys["origin"][:2])), {
        path.name: copy.encode(),
        image.name: pixels,
    }


def _keys(content: bytes) -> dict[str, Any]:
    try:
        keys = yaml.load(content, yaml.BaseLoader)  # which leaves every value as text: others read 5e-2 as a word
    except (yaml.YAMLError, RecursionError) as error:
        raise CoveyError(f"it is not YAML: {' '.join(str(error).split())}. Name the map's .yaml file.") from error
    if missing := [key for key in REQUIRED if not isinstance(keys, dict) or not keys.get(key)]:
        raise CoveyError(f"it lacks {', '.join(missing)}. Name the .yaml file that the map saver wrote.")
    if not (isinstance(keys["origin"], list) and len(keys["origin"]) == 3):
        raise CoveyError("origin must be [x, y, yaw].")
    image, negate, mode = (_text(key, keys.get(key, MODES[0])) for key in ("image", "negate", "mode"))
    require_known("value of negate", negate.lower(), FLAGS)
    require_known("mode", mode.lower(), MODES)
    x, y, yaw = (_number("origin", value, -1e7, 1e7) for value in keys["origin"])
    if abs(yaw) > 1e-6:
        raise CoveyError(f"its origin has a yaw of {yaw:g}, which much of ROS ignores. Save the map with a yaw of 0.")
    return {
        "image": image,
        "mode": mode.lower(),
        "resolution": _number("resolution, in metres for each cell,", keys["resolution"], 0.001, 1),
        "origin": [x, y, 0.0],
        "negate": int(FLAGS[negate.lower()]),
        **{key: _number(key, keys[key], 0, 1) for key in ("occupied_thresh", "free_thresh")},
    }


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise CoveyError(f"{key} must be one value, and not a list or a table.")
    return value


def _number(key: str, value: Any, least: float, most: float) -> float:
    text = _text(key, value)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise CoveyError(f"{key} must be a number from {least:g} to {most:g}, not {text!r}.")
    return number


def _opened(pixels: bytes, path: Path) -> Image.Image:
    too_large = CoveyError(f"its image {path} is over {MAX_SIDE:,} by {MAX_SIDE:,} pixels. Crop it, or coarsen it.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(pixels), formats=("PPM", "PNG", "BMP", "JPEG"))
        if max(image.size) <= MAX_SIDE:
            image.load()
            return image
    except Image.DecompressionBombError:
        pass
    except (OSError, ValueError, SyntaxError) as error:
        raise CoveyError(f"its image {path} is damaged, or is not a PGM, PNG, BMP or JPEG file.") from error
    raise too_large


def _free(image: Image.Image, keys: dict[str, Any]) -> Bool[np.ndarray, "rows columns"]:
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    pixels = np.asarray(image.convert("RGBA"))
    grey = pixels[..., :3].mean(axis=-1, dtype=np.float32)
    if keys["mode"] == "raw":  # percentages, and anything over 100 is unknown
        return grey <= 100 * keys["free_thresh"]
    occupancy = grey / 255 if keys["negate"] else 1 - grey / 255
    unknown = (pixels[..., 3] < 255) | ((grey == UNKNOWN) & (keys["mode"] == "trinary"))
    return (occupancy <= keys["free_thresh"]) & ~unknown
