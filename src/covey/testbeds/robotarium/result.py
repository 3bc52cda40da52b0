"""What an exported script saved."""

import json
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Shaped

from covey.actors.actor import Actor
from covey.actors.scripted import TRAINED, name_of
from covey.errors import CoveyError

RESULT = "result.npy"
LOGS = {"commands": 2, "ranges": 7, "encoders": 2}  # the numbers that each has for a robot in a tick


class Saved(NamedTuple):
    trajectory: Float[np.ndarray, "ticks+1 robots 3"]
    actions: Shaped[np.ndarray, "steps robots ..."] | None = None  # a bare trajectory has none of these
    task: str | None = None
    weights: int | None = None
    seed: int | None = None
    settings: dict[str, Any] | None = None
    actor: str = TRAINED
    commands: Float[np.ndarray, "ticks robots 2"] | None = None  # older scripts saved none of these
    ranges: Float[np.ndarray, "ticks+1 robots 7"] | None = None
    encoders: Float[np.ndarray, "ticks+1 robots 2"] | None = None  # running totals


def checksum(actor: Actor) -> int:
    return zlib.crc32(b"".join(np.asarray(leaf, "<f4").tobytes() for leaf in jax.tree.leaves(actor)))


def label(actor: Actor, seed: int) -> str:
    """What a script saves about itself, so that its episode can be played again."""
    task, world = actor.env.task, replace(actor.env.world.filtered(), kernel="jax")
    settings = {"task": asdict(task), "world": asdict(world)}
    origin = {"task": task.name, "actor": name_of(actor), "weights": checksum(actor)}
    return json.dumps(origin | {"seed": int(seed), "settings": settings})


def read(path: Path) -> Saved:
    """Read result.npy, a folder that holds it, or trajectory.npy."""
    if path.is_dir():
        if later := sorted(path.glob("result-[0-9]*.npy")):
            raise CoveyError(f"{path} holds the results of several runs. Name one, such as {later[0]}.")
        path /= RESULT
    try:
        # The file is memory-mapped, so that a damaged header cannot ask for more memory than the file's size.
        array = np.array(np.lib.format.open_memmap(path, mode="r"))
        saved = Saved(array)
        if array.dtype.names:
            logs = {name: array[name].astype(float) for name in LOGS if name in array.dtype.names}
            saved = Saved(array["trajectory"], array["actions"], **logs, **json.loads(str(array["label"])))
    except OSError as error:
        raise CoveyError(f"Cannot read {path}: {error.strerror}. Name the {RESULT} that the script saved.") from error
    except (ValueError, TypeError) as error:
        raise CoveyError(f"{path} is damaged, or is not the {RESULT} that an exported script saves.") from error
    poses = saved.trajectory
    if poses.ndim != 3 or poses.shape[2] != 3 or poses.dtype.kind != "f" or not np.isfinite(poses).all():
        raise CoveyError(f"{path} does not hold finite poses [ticks + 1, robots, 3]. Name the script's {RESULT}.")
    for name, size in LOGS.items():
        # An interruption may come between a tick's poses and its readings or command.
        shapes = [(ticks, poses.shape[1], size) for ticks in (len(poses) - 1, len(poses))]
        if (log := getattr(saved, name)) is not None and len(poses) > 1 and log.shape not in shapes:
            raise CoveyError(f"The {name} in {path} do not match its poses. Name the script's own {RESULT}.")
    return saved
