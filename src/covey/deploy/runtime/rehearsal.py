"""Runs an exported script to its end where neither JAX nor Covey can be imported.

Usage: rehearsal.py SCRIPT [SIMULATOR]. It leaves report.json and calls.npz in the working folder. Without the official
simulator's folder, a stand-in plays the testbed. That is written in NumPy from the testbed's rules, apart from Covey's
simulator, so that it checks the script instead of agreeing with it.
"""

import json
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

MAX_START_UP_TICKS = int(900 / 0.033)
WATCHED = ("begin", "decide", "apply_rules")
RAY_ORIGINS = np.array([-4 + 4j, 6j, 4 + 5j, 5, 4 - 5j, -6j, -4 - 4j]) / 100
RAY_TURNS = np.exp(1j * np.pi * np.array([1, 0.5, 0.25, 0, -0.25, -0.5, -1]))


class StandIn:
    """A minimal model of the testbed, whose sensors have no noise."""

    def __init__(self, initial_conditions: np.ndarray, obstacles: np.ndarray | None, **_: object) -> None:
        self.segments = np.zeros((0, 2)) if obstacles is None else obstacles @ (1, 1j)
        self.rims, self.counts = np.zeros((2, 2, initial_conditions.shape[1]))
        self.poses, self.commands = initial_conditions.copy(), np.zeros_like(initial_conditions[:2])
        self._axes_handle = Figure().add_subplot()
        self.faults = 0
        if self.min_gap(0.05) < 0.25:
            sys.exit("The start poses are too close for the testbed's start-up.")

    def min_gap(self, reach: float) -> float:
        x, y, heading = self.poses
        points = x + 1j * y + reach * np.exp(1j * heading)
        return np.abs(points[:, None] - points)[np.triu_indices(len(x), 1)].min(initial=np.inf)

    def get_poses(self) -> np.ndarray:
        return self.poses.copy()

    def get_distances(self) -> np.ndarray:
        forward = np.exp(1j * self.poses[2])
        centres = self.poses[0] + 1j * self.poses[1] + 0.01 * forward
        # Each ray's own frame, in which it runs along the positive real axis.
        origins, turns = centres + RAY_ORIGINS[:, None] * forward, RAY_TURNS[:, None] * forward
        robots, first, last = ((x[:, None, None] - origins) / turns for x in (centres, *self.segments.T))
        with np.errstate(all="ignore"):  # a miss is NaN
            discs = robots.real - np.sqrt(0.055**2 - robots.imag**2)  # a robot's own is behind every ray's origin
            share = first.imag / (first - last).imag
            walls = np.where((share >= 0) & (share <= 1), (first + share * (last - first)).real, np.nan)
        hits = np.concatenate([discs, walls])
        nearest = np.where(hits >= 0, hits, np.inf).min(axis=0)
        return np.where(nearest <= 1.2, nearest, -1)

    def get_encoders(self) -> np.ndarray:
        return self.counts.round()

    def get_gyros(self) -> np.ndarray:
        return np.outer([0, 0, 1], (self.rims[1] - self.rims[0]) / 0.11)

    def set_velocities(self, ids: np.ndarray, commands: np.ndarray) -> None:
        self.commands[:, ids] = commands

    def step(self) -> None:
        (x, y, heading), (speed, turn) = self.poses, self.commands
        self.faults += not (self.min_gap(0.025) > 0.135 and np.abs(x).max() <= 1.6 and np.abs(y).max() <= 1)
        left, right = self.rims = np.clip([speed - 0.055 * turn, speed + 0.055 * turn], -0.2, 0.2)
        self.counts += 0.033 * self.rims / (2 * np.pi * 0.016) * 28 * 100.37
        travel, turned = 0.033 * (left + right) / 2, heading + 0.033 * (right - left) / 0.11
        self.poses = np.array(
            [x + travel * np.cos(heading), y + travel * np.sin(heading), np.angle(np.exp(1j * turned))]
        )

    def debug(self) -> None:
        print(f"Errors detected: {self.faults} ticks broke the rules." if self.faults else "No hard errors detected.")


def bound_start_up(testbed: Any) -> None:
    """The official start-up never gives up, so count its steps."""
    step, ticks = testbed.step, iter(range(MAX_START_UP_TICKS))

    def counted_step(self: Any) -> None:
        if self.initializing and next(ticks, None) is None:
            sys.exit("The testbed's start-up did not reach the start poses in 900 s. Try another --seed.")
        step(self)

    testbed.step = counted_step


def watched(function: Callable[..., tuple], calls: list[list[np.ndarray]]) -> Callable[..., tuple]:
    """Wrap `function` so that `calls` gets the arrays of each call: its arguments, then its results."""

    def call(*arguments: Any) -> tuple:
        results = function(*arguments)
        calls.append([x for part in (*arguments, *results) for x in (part if isinstance(part, list) else [part])])
        return results

    return call


def rehearse(script: str, simulator: str | None = None) -> None:
    modules: dict[str, Any] = sys.modules
    modules.update(jax=None, jaxlib=None, covey=None)
    matplotlib.use("agg")
    FigureCanvasBase.draw_idle = lambda *_, **__: None  # nobody is watching; the scene is drawn once, at the end
    if simulator:
        sys.path.insert(0, simulator)
        testbed = import_module("rps.robotarium").Robotarium
        bound_start_up(testbed)
    else:
        testbed = StandIn
        modules.update({name: ModuleType(name) for name in ("rps", "rps.robotarium")})
        modules["rps.robotarium"].Robotarium = StandIn

    built: list[Any] = []
    base: Any = testbed

    class Captured(base):
        def __init__(self, **options: Any) -> None:
            built.append(self)
            super().__init__(**options)

    names, calls = runpy.run_path(script), {name: [] for name in WATCHED}
    experiment = names["EXPERIMENT"]
    experiment = experiment._replace(**{name: watched(getattr(experiment, name), calls[name]) for name in WATCHED})
    figures = names["run"](experiment, Captured, real_time=False)
    columns: dict[str, Any] = {
        f"{name} {index}": column for name in WATCHED for index, column in enumerate(zip(*calls[name], strict=True))
    }
    np.savez("calls.npz", **columns)
    built[0]._axes_handle.figure.savefig("projector.png")
    Path("report.json").write_text(json.dumps(figures), encoding="utf-8")


if __name__ == "__main__":
    rehearse(*sys.argv[1:])
