"""What solids cost: in a step on the native kernel, and in a tick of a 20-robot script."""

import runpy
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import official, report, save, simulator_folder, worker
from speed import compare

# Two boxes, two discs and two walls, each moved by up to 0.1 m in an episode.
PLACES = np.array([(-0.9, 0.45), (0.9, -0.45), (-0.3, -0.45), (0.3, 0.45), (-0.9, -0.45), (0.9, 0.45)])


def navigation(cluttered):
    import jax

    from covey import tasks

    @dataclass(frozen=True, kw_only=True)
    class Furnished(tasks.Navigation):
        name = "furnished"

        def start(self, key):
            poses, state = super().start(key)
            return poses, Room(state.goals, PLACES + jax.random.uniform(key, PLACES.shape, minval=-0.1, maxval=0.1))

        def obstacles(self, now):
            boxes, discs, walls = now.state.places.reshape(3, 2, 2)
            solids = tasks.solids
            return [solids.boxes(boxes, (0.2, 0.15)), solids.discs(discs, 0.08), solids.walls(walls - 0.1, walls + 0.1)]

    return Furnished if cluttered else tasks.Navigation


class Room(NamedTuple):
    goals: object
    places: object


@cache
def stopwatch(cluttered, robots):
    import covey
    from covey.api.speed import Stopwatch

    return Stopwatch(covey.make(navigation(cluttered), robots=robots), 256)


def rate(*case):
    return stopwatch(*case).rate(0.1)


def script_ticks():
    """The time from each measurement to its command, with the scene painted, on the official simulator."""
    import matplotlib
    from matplotlib.backend_bases import FigureCanvasBase

    import covey

    matplotlib.use("agg")
    FigureCanvasBase.draw_idle = lambda *_: None  # the testbed's own drawing is not the script's work
    busy, verdict = [], {}

    class Timed(official("robotarium").Robotarium):
        def get_poses(self):
            self.measured = time.perf_counter()
            return super().get_poses()

        def set_velocities(self, ids, commands):
            busy.extend([] if self.initializing else [time.perf_counter() - self.measured])
            super().set_velocities(ids, commands)

        def debug(self):
            verdict.update(
                {kind: self._errors.get(kind, 0) for kind in ("robots_too_close", "robots_outside_boundaries")}
            )

    policy = covey.load("navigation").on(covey.make(navigation(True), robots=20, horizon=50))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        names = runpy.run_path(covey.export(policy, Path(folder, "script.py")).path)
        figures = names["run"](names["EXPERIMENT"], Timed, real_time=False)
    ticks = 1000 * np.array(busy[-1501:-1])  # the episode's. Parking comes before them, and the last stops the robots
    return report(
        robots=20,
        ticks=len(ticks),
        median_ms=np.median(ticks),
        p99_ms=np.quantile(ticks, 0.99),
        max_ms=ticks.max(),
        touching=figures["touching"],
        **verdict,
    )


if __name__ == "__main__":
    simulator_folder()
    with worker(cores=1) as one:
        rows = [
            compare({"empty": (one, rate, False, robots), "six solids": (one, rate, True, robots)}, robots=robots)
            for robots in (4, 20)
        ]
    save("obstacles", [*rows, script_ticks()])
