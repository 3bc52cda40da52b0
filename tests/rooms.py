"""Maps and robots of our own, and distances from them that are worked out apart from the simulator."""

import numpy as np
import tomli_w
from PIL import Image

FREE, UNKNOWN, OCCUPIED = 254, 205, 0
KEYS = {"resolution": 0.05, "origin": [-1.0, 2.0, 0.0], "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.25}


def two_rooms():
    """5 m by 3.5 m, in unexplored space. A wall rises from the bottom, and leaves a door of 1.2 m at the top."""
    pixels = np.full((90, 120), UNKNOWN, np.uint8)
    pixels[9:81, 9:111] = OCCUPIED
    pixels[10:80, 10:110] = FREE
    pixels[34:80, 59:61] = OCCUPIED
    pixels[2:4, 2:4] = FREE  # a speck outside the walls
    return pixels


def write_map(folder, pixels=None, image="map.pgm", name="map.yaml", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(two_rooms() if pixels is None else pixels).save(folder / image)
    keys = {"image": image} | KEYS | changes
    (folder / name).write_text("".join(f"{key}: {value}\n" for key, value in keys.items() if value is not None))
    return folder / name


def write_robot(path, **changes):
    keys = {"radius": 0.1, "max_speed": 0.3, "max_turn_rate": 2.0} | changes
    path.write_text(tomli_w.dumps({key: value for key, value in keys.items() if value is not None}))
    return path


def wall_distances(pixels, points, resolution=KEYS["resolution"], origin=KEYS["origin"]):
    """To the nearest cell that is not free, as a square."""
    rows, columns = np.nonzero(pixels[::-1] != FREE)
    free = np.pad(pixels[::-1] == FREE, 1)
    edge = free[rows, columns + 1] | free[rows + 2, columns + 1] | free[rows + 1, columns] | free[rows + 1, columns + 2]
    centres = origin[:2] + resolution * (np.column_stack([columns, rows])[edge] + 0.5)
    flat = np.reshape(points, (-1, 2))
    parts = (
        np.maximum(np.abs(x[:, None] - centres) - resolution / 2, 0)
        for x in np.array_split(flat, len(flat) // 2000 + 1)
    )
    return np.concatenate([np.hypot(x[..., 0], x[..., 1]).min(axis=1) for x in parts]).reshape(np.shape(points)[:-1])


def least_body_gap(path, radii):
    """Between two round bodies. `path` is [..., ticks, robots, 3], and `radii` is [..., robots]."""
    first, second = np.triu_indices(path.shape[-2], 1)
    gaps = np.linalg.norm(np.asarray(path, float)[..., first, :2] - path[..., second, :2], axis=-1)
    return (gaps - (radii[..., first] + radii[..., second])[..., None, :]).min()
