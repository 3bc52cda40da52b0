"""What exported code saved, and the `world` settings and the robots that explain it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from covey.actors.scripted import TRAINED
from covey.errors import CoveyError
from covey.sim.presets import PRESETS
from covey.sim.robot_files import MAX_RAYS
from covey.sim.robots import Robot
from covey.sim.world import World
from covey.testbeds.identification import Segments, fit_encoders, fit_latency, fit_pose_noise, fit_ranges
from covey.testbeds.motors import fit_motors
from covey.testbeds.wheels import fit_wheels

RESULT = "result.npy"
LOGS = {"commands": (2, 3), "ranges": range(1, MAX_RAYS + 1), "encoders": (2,)}  # the numbers for a robot in a tick
ESTIMATED = [f"world.{name}" for name in PRESETS["testbed"]]
MAX_POSE_NOISE = 0.001  # beyond which a wrong heading would pass for an error of the rays
# An estimate must be a value that its setting accepts, however broken the robots were.
LIMITS = {"action_noise": (0, 1), "pose_noise": (0, 0.1), "encoder_base": (0.05, 0.2)}


class Saved(NamedTuple):
    trajectory: Float[np.ndarray, "ticks+1 robots 3"]
    actions: Shaped[np.ndarray, "steps robots ..."] | None = None  # a bare trajectory has none of these
    task: str | None = None
    weights: int | None = None
    seed: int | None = None
    settings: dict[str, Any] | None = None
    actor: str = TRAINED
    commands: Float[np.ndarray, "ticks robots parts"] | None = None  # older scripts saved none of these
    ranges: Float[np.ndarray, "ticks+1 robots rays"] | None = None
    encoders: Float[np.ndarray, "ticks+1 robots 2"] | None = None  # running totals
    preset: str = "testbed"  # that the export allowed for
    files: str | None = None  # the checksum of its robots' and its map's files
    episode: int = 0


def read(path: Path) -> Saved:
    """Read result.npy, a folder that holds one result, or trajectory.npy."""
    if path.is_dir():
        found = [x for x in (path / RESULT, *sorted(path.glob("result-[0-9]*.npy"))) if x.exists()]
        if len(found) > 1:
            raise CoveyError(f"{path} holds the results of several runs. Name one, such as {found[1]}.")
        path = found[0] if found else path / RESULT
    try:
        # The file is memory-mapped, so that a damaged header cannot ask for more memory than the file's size.
        array = np.array(np.lib.format.open_memmap(path, mode="r"))
        saved = Saved(array)
        if array.dtype.names:
            logs = {name: array[name].astype(float) for name in LOGS if name in array.dtype.names}
            episode = int(array["episode"]) if "episode" in array.dtype.names else 0
            saved = Saved(
                array["trajectory"], array["actions"], episode=episode, **logs, **json.loads(str(array["label"]))
            )
    except OSError as error:
        raise CoveyError(f"Cannot read {path}: {error.strerror}. Name the {RESULT} that the script saved.") from error
    except (ValueError, TypeError) as error:
        raise CoveyError(f"{path} is damaged, or is not the {RESULT} that an exported script saves.") from error
    poses = saved.trajectory
    if poses.ndim != 3 or poses.shape[2] != 3 or poses.dtype.kind != "f" or not np.isfinite(poses).all():
        raise CoveyError(f"{path} does not hold finite poses [ticks + 1, robots, 3]. Name the script's {RESULT}.")
    # An interruption may come between a tick's poses and its readings or command.
    shapes = [(ticks, poses.shape[1]) for ticks in (len(poses) - 1, len(poses))]
    for name, sizes in LOGS.items():
        log = getattr(saved, name)
        if log is not None and len(poses) > 1 and (log.shape[:-1] not in shapes or log.shape[-1] not in sizes):
            raise CoveyError(f"The {name} in {path} do not match its poses. Name the script's own {RESULT}.")
    return saved


def measured_robots(saved: Saved, world: World) -> tuple[dict[str, Robot], int | None]:
    """Each model that moved enough, with the lag and the speeds that its robots showed, and their median latency."""
    if world.is_robotarium or saved.commands is None or not np.isfinite(saved.commands).all():
        return {}, None
    poses, fits = saved.trajectory.astype(float), {}
    names, commands = (
        np.resize(list(map(str, world.names)), poses.shape[1]),
        saved.commands[: len(poses) - 1][..., [0, -1]],
    )
    for name, model in dict(zip(world.names, world.models.models, strict=True)).items():
        if fit := fit_motors(model.low, poses[:, names == name], commands[:, names == name]):
            fits[str(name)] = fit
    return {name: x for name, (x, _) in fits.items()}, round(np.median([x for _, x in fits.values()])) if fits else None


def estimate(saved: Saved, world: World, obstacles: Segments, latency: int | None = None) -> dict[str, float]:
    """The settings by dotted key, without those that this result has too little data for.

    Only on the Robotarium are the wheels and the sensors fitted. Elsewhere the `latency` comes with the robots' lag.
    """
    poses, robot = saved.trajectory.astype(float), world.models.largest
    found = fit_pose_noise(robot, poses) | ({} if latency is None else {"latency_ticks": latency})
    if world.is_robotarium:
        found |= _fit_robotarium(robot, saved, obstacles, found.get("pose_noise", 0))
    found |= {name: float(np.clip(found[name], *limits)) for name, limits in LIMITS.items() if name in found}
    # Adding 0 turns -0.0 into 0.0.
    return {f"world.{name}": round(found[name], 4) + 0 for name in PRESETS["testbed"] if name in found}


def _fit_robotarium(robot: Robot, saved: Saved, obstacles: Segments, pose_noise: float) -> dict[str, float]:
    poses, found = saved.trajectory.astype(float), {}
    if saved.commands is not None and np.isfinite(saved.commands).all():
        commands = saved.commands[: len(poses) - 1]
        if (latency := fit_latency(robot, poses, commands)) is not None:
            found |= {"latency_ticks": latency} | fit_wheels(robot, poses, commands, latency)
    if saved.ranges is not None and pose_noise <= MAX_POSE_NOISE:
        found |= fit_ranges(robot, poses[: len(saved.ranges)], obstacles, saved.ranges)
    if saved.encoders is not None and np.isfinite(saved.encoders).all():
        found |= fit_encoders(robot, poses[: len(saved.encoders)], saved.encoders)
    return found
