"""The loop around an export's traced functions: poses in, safe commands out.

Every export carries a copy, so this runs on Python 3.10 and imports nothing of JAX.
"""

import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from covey.testbeds.latency import LatencyEstimator

NO_READING = {"ranges": -1, "encoders": 0, "gyro": 0}  # in place of a NaN, which a recurrent policy would never forget
ILLEGAL = ("Two robots touch.", "A robot touches a wall, or is outside the arena.", "A robot touches a solid.")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The traced functions, whose docstrings say what they do, and what the loop needs to know to call them."""

    starts: list[list[list[float]]]  # the first poses of each episode
    ticks: int  # between two actions
    tick: float  # in seconds
    latency: int  # the ticks that a command is expected to take, until that has been measured
    max_latency: int
    radii: list[float]  # of the robots, in metres
    speeds: list[float]  # their top speeds
    holonomic: bool  # whether any robot is
    corners: list[list[float]]  # the arena's lower left and upper right
    sensors: dict[str, int]  # a robot's readings of each, in the order in which `begin` and `apply_rules` take them
    ray_angles: list[float]
    max_range: float
    label: str  # which policy, seed and settings these are
    figures: list[str]  # the names of what `score` returns
    forms: list[tuple[str, tuple[str, ...]]]
    begin: Callable[..., Any]
    decide: Callable[..., Any]
    control: Callable[..., Any]
    apply_rules: Callable[..., Any]
    score: Callable[..., Any]
    scene: Callable[..., Any]
    violations: Any = None  # not needed where the testbed places the robots


class Controller:
    """Drives the team through one episode. Call `step` once in every tick of 0.033 s.

    Attributes:
        start: The poses `[robots, 3]` from which Covey plays this episode. The robots may start from any legal ones.
        done: Whether the episode is over. Every command is then 0.
    """

    experiment: Experiment

    def __init__(self, episode: int = 0, experiment: Experiment | None = None) -> None:
        self.experiment = experiment = experiment or self.experiment
        if episode not in range(len(experiment.starts)):
            raise ValueError(f"episode must be a whole number from 0 to {len(experiment.starts) - 1}, not {episode!r}.")
        self.number, self.start, self.done = episode, np.array(experiment.starts[episode], np.float32), False
        latencies, radius = (experiment.latency, experiment.max_latency), float(np.mean(experiment.radii))
        self.latency = LatencyEstimator(len(self.start), *latencies, radius, experiment.tick)
        # The log. Each entry is added whole, so an interruption leaves none half made.
        self.ticks: list[tuple[float, np.ndarray]] = []  # when the poses were measured, and what they were
        self.readings: list[dict[str, np.ndarray]] = []  # one goes with each measurement
        self.commands: list[np.ndarray] = []  # one follows each measurement but the last
        self.choices: list[np.ndarray] = []
        self.lost = 0  # measurements in which a pose was not finite
        self.episode: Any = None  # as of the last whole time step

    @np.errstate(all="ignore")  # inf and NaN are ordinary values, as they are in JAX
    def step(self, poses: Any, **readings: Any) -> np.ndarray:
        """Return a safe command for each robot: (v, w), or (vx, vy, w) in its own frame if any robot is holonomic.

        `poses` has each robot's x, y and heading in the arena's frame. While any is NaN, every command is 0. So it is
        until the poses are a legal start. The keywords are the task's sensors: `ranges`, with -1 for no hit, `gyro`,
        and `encoders`, as running totals.
        """
        experiment, still = self.experiment, np.zeros((len(self.start), 2 + self.experiment.holonomic), np.float32)
        if set(readings) != set(experiment.sensors):
            raise ValueError(
                f"This policy's sensors are {list(experiment.sensors)}, and step was given {list(readings)}."
            )
        measured = self._rows("poses", poses, 3)
        readings = {name: self._rows(name, readings[name], size) for name, size in experiment.sensors.items()}
        if self.done:
            return still
        if not self.ticks and (reason := self.illegal(measured)):
            warnings.warn(f"The team will not start from here. {reason}", stacklevel=3)
            return still
        found, tick = np.isfinite(measured).all(axis=1, keepdims=True), len(self.ticks)
        poses = np.where(found, measured, self.ticks[-1][1] if tick else self.start)
        self.ticks.append((time.perf_counter(), poses))
        self.readings.append(readings)
        self.lost += not found.all()
        if tick:
            self.latency.update(self._measured, self._expected[:, :2], measured)
        if tick % experiment.ticks == 0:
            self._end_time_step(tick, poses)
            if self.done:
                return still
            self._deciding, actions, self._goals, self._loop = experiment.decide(self.episode)
            self.choices.append(actions)
        latency, self._measured = np.int32(self.latency.ticks), measured
        commands, self._loop, self._expected = experiment.control(poses, self._goals, self._loop, latency, found.all())
        self.commands.append(commands[:, [0, 2, 1]] if experiment.holonomic else commands)
        return self.commands[-1].copy()

    @np.errstate(all="ignore")
    def illegal(self, poses: Any) -> str:
        """Why an episode cannot begin from these poses, or nothing if it can."""
        if self.experiment.violations is None:
            return ""
        if not np.isfinite(poses := self._rows("poses", poses, 3)).all():
            return "A pose is not finite."
        counts = self.experiment.violations(poses, np.int32(self.number))
        return " ".join(reason for reason, found in zip(ILLEGAL, counts, strict=False) if found)

    @np.errstate(all="ignore")
    def score(self) -> dict[str, float]:
        """The return, the task's metrics and the safety counts, as of the last whole time step."""
        if self.episode is None:
            return {}
        return dict(zip(self.experiment.figures, map(float, self.experiment.score(self.episode)), strict=True))

    @np.errstate(all="ignore")
    def scene(self) -> list[np.ndarray]:
        """The task's shapes, or before the start those of the episode's own. Each of `forms` has four arrays."""
        if self.episode is not None:
            return self.experiment.scene(self.episode, self.ticks[-1][1])[0]
        blank = [np.zeros((len(self.start), size), np.float32) for size in self.experiment.sensors.values()]
        return self.experiment.scene(*self.experiment.begin(self.start, blank, np.int32(self.number)), self.start)[0]

    def save(self, folder: Any = ".") -> Path | None:
        """Write result.npy, for `covey compare`, and return its path. Its parts are also written on their own.

        Earlier files may be the only copy of a run, so they are kept, and these get the first number that is free.
        """
        if not self.ticks:
            return None
        parts = {
            "trajectory": np.array([poses for _, poses in self.ticks], np.float32),
            "actions": np.array(self.choices),
            "times": np.array([when - self.ticks[0][0] for when, _ in self.ticks]),
        }
        # The Robotarium returns .npy files and no archives, so this is one record with a field for each part.
        record = parts | {
            name: np.array([x[name] for x in self.readings], np.float32) for name in self.experiment.sensors
        }
        record |= {"commands": np.array(self.commands, np.float32), "episode": np.array(self.number)}
        record |= {"label": np.array(self.experiment.label)}
        files = {
            "result": np.array(tuple(record.values()), [(name, x.dtype, x.shape) for name, x in record.items()])
        } | parts
        Path(folder).mkdir(parents=True, exist_ok=True)
        for number in count(1):
            paths = [Path(folder, name + (".npy" if number == 1 else f"-{number}.npy")) for name in files]
            if any(path.exists() for path in paths):
                continue
            with suppress(FileExistsError):  # another run has just taken the name, or it is a broken link
                for path, array in zip(paths, files.values(), strict=True):
                    with path.open("xb") as file:
                        np.save(file, array)
                if number > 1:
                    print(f"Saved as {paths[0]}, beside the files of an earlier run.", file=sys.stderr)
                return paths[0]

    def _end_time_step(self, tick: int, poses: np.ndarray) -> None:
        experiment, readings = self.experiment, dict(self.readings[-1])
        if "encoders" in readings:  # the counts since the last time step
            readings["encoders"] = readings["encoders"] - self.readings[max(tick - experiment.ticks, 0)]["encoders"]
        sensed = [np.where(np.isfinite(x), x, NO_READING[name]).astype(np.float32) for name, x in readings.items()]
        if tick:
            self.episode, over = experiment.apply_rules(self._deciding, self.choices[-1], poses, self._loop, sensed)
            self.done = bool(over)
        else:
            (self.episode,) = experiment.begin(poses, sensed, np.int32(self.number))

    def _rows(self, name: str, values: Any, size: int) -> np.ndarray:
        array = np.array(values, float if name == "encoders" else np.float32)  # running totals outgrow float32
        if array.shape != (len(self.start), size):
            raise ValueError(f"{name} must have the shape {[len(self.start), size]}, not {list(array.shape)}.")
        return array
