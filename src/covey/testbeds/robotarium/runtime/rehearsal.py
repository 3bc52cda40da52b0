"""Runs an exported script to its end where neither JAX nor Covey can be imported.

Usage: rehearsal.py SCRIPT [SIMULATOR]. It leaves report.json and calls.npz in the working folder. Without the official
simulator's folder, a stand-in plays the testbed. That is written in NumPy from the testbed's rules, apart from Covey's
simulator, so that it checks the script instead of agreeing with it. The parking and the episode's first ticks are then
played again with latency, noise and lost poses, which no simulator has.
"""

import json
import runpy
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

MAX_START_UP_TICKS = int(900 / 0.033)
DISTURBED_TICKS = 150  # of the episode, rounded up to whole time steps
WATCHED = ("begin_parking", "park", "begin", "decide", "control", "apply_rules")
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


class Disturbed(StandIn):
    """With the errors that were fitted to the real testbed, and a pose that is lost now and then."""

    latency_ticks, pose_noise, wheel_error, lost_every = 8, 0.0002, 0.05, 40

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.queue, self.ticks = [self.commands.copy()] * self.latency_ticks, count(1)
        self.rng = np.random.default_rng(0)
        self.gains = 1 + self.wheel_error * self.rng.uniform(-1, 1, self.commands.shape)

    def get_poses(self) -> np.ndarray:
        poses = self.poses + self.pose_noise * self.rng.normal(size=self.poses.shape) / [[1], [1], [0.11]]
        if next(self.ticks) % self.lost_every == 0:
            poses[:, 0] = np.nan
        return poses

    def set_velocities(self, ids: np.ndarray, commands: np.ndarray) -> None:
        self.queue.append(commands)
        speed, turn = self.queue.pop(0)
        left, right = self.gains * [speed - 0.055 * turn, speed + 0.055 * turn]
        self.commands = np.array([(left + right) / 2, (right - left) / 0.11])


def bound_start_up(testbed: Any) -> None:
    """The official start-up never gives up, so count its steps."""
    step, ticks = testbed.step, iter(range(MAX_START_UP_TICKS))

    def counted_step(self: Any) -> None:
        if self.initializing and next(ticks, None) is None:
            sys.exit("The testbed's start-up did not reach the start poses in 900 s. Try another --seed.")
        step(self)

    testbed.step = counted_step


class Watcher:
    """Records the calls of a script's functions, and what its testbed is sent."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names, self.order = names, count()
        # A call's row has when it was made, then the arrays of its arguments, then those of its results.
        self.calls: dict[str, list[list[Any]]] = {name: [] for name in WATCHED}
        self.computed: np.ndarray | None = None  # the commands that have yet to be sent
        self.altered = 0  # the ticks in which the testbed was sent others

    def play(self, base: Any, disturbed: bool) -> tuple[dict[str, float], Any]:
        """Run the script on a testbed of this class, and return its figures and that testbed."""
        watcher, experiment, built, steps = self, self.names["EXPERIMENT"], [], 0

        class Watched(base):
            def __init__(self, **options: Any) -> None:
                super().__init__(**options)
                built.append(self)

            def set_velocities(self, ids: np.ndarray, commands: np.ndarray) -> None:
                if built:  # and so past the start-up
                    computed, watcher.computed = 0 if watcher.computed is None else watcher.computed.T, None
                    watcher.altered += not np.all(np.abs(commands - np.asarray(computed)) <= 1e-5)
                super().set_velocities(ids, commands)

        def watched(name: str) -> Callable[..., tuple]:
            def call(*arguments: Any) -> tuple:
                nonlocal steps
                steps += name == "decide"
                results = getattr(experiment, name)(*arguments)
                arrays = [x for part in (*arguments, *results) for x in (part if isinstance(part, list) else [part])]
                self.calls[name].append([(next(self.order), disturbed, steps), *arrays])
                if name == "control" or (name == "park" and not results[2]):
                    self.computed = results[0][experiment.order]
                if name == "apply_rules" and disturbed and steps * experiment.ticks >= DISTURBED_TICKS:
                    return results[0], True
                return results

            return call

        wrapped = experiment._replace(**{name: watched(name) for name in WATCHED if getattr(experiment, name)})
        return self.names["run"](wrapped, Watched, show=not disturbed, real_time=False), built[0]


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

    watcher = Watcher(runpy.run_path(script))
    figures, played = watcher.play(testbed, disturbed=False)
    played._axes_handle.figure.savefig("projector.png")
    with redirect_stdout(None):
        faults = watcher.play(Disturbed, disturbed=True)[1].faults
    columns: dict[str, Any] = {
        f"{name} {index}": column
        for name, rows in watcher.calls.items()
        for index, column in enumerate(zip(*rows, strict=True))
    }
    np.savez("calls.npz", **columns)
    report = {"figures": figures, "altered": watcher.altered, "disturbed_faults": faults}
    Path("report.json").write_text(json.dumps(report), encoding="utf-8")


if __name__ == "__main__":
    rehearse(*sys.argv[1:])
