"""A tick of three official example scripts, on the official simulator and on Covey's `rps`, with no drawing or waiting.

    ROBOTARIUM_SIMULATOR=CHECKOUT python benchmarks/rps_speed.py

Each figure is the processor time of the whole script after its start-up, over its ticks: the least of the repeats,
which take turns. The official solver keeps its own loose tolerance.
"""

import argparse
import contextlib
import io
import os
import random
import runpy
import time
from importlib import import_module

import numpy as np
from common import official, report, save, simulator_folder, worker

EXAMPLES = [
    "barrier_certificates/uni_barriers",
    "formation_control/formation_control",
    "leader_follower/leader_follower",
]


def microseconds(example, side):
    os.environ["MPLBACKEND"] = "Agg"
    if side == "official":
        module = official("robotarium")
    else:
        from covey.testbeds.robotarium.rps import base, modules

        if side == "numpy":
            os.environ["CXX"] = "no-compiler"
        modules.install(2, base.Harness())
        module = import_module("rps.robotarium")

    class Timed(module.Robotarium):
        def __init__(self, **options):
            super().__init__(**options | {"show_figure": False, "sim_in_real_time": False})
            self.began = time.process_time(), self._iteration

    module.Robotarium = Timed
    np.random.seed(0)
    random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()):
        robots = runpy.run_path(str(simulator_folder() / "rps" / "examples" / f"{example}.py"))["r"]
    return 1e6 * (time.process_time() - robots.began[0]) / (robots._iteration - robots.began[1])


def measure(example, repeats):
    times = {"official": [], "native": [], "numpy": []}
    for side in list(times) * repeats:
        with worker(os.cpu_count()) as process:
            times[side].append(process.submit(microseconds, example, side).result())
    least = {side: min(x) for side, x in times.items()}
    return report(
        example=example.split("/")[1],
        repeats=repeats,
        **{f"{side}_us": x for side, x in least.items()},
        **{f"{side}_ratio": least["official"] / least[side] for side in ("native", "numpy")},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads would count as processor time
    save("rps-speed", [measure(example, repeats) for example in EXAMPLES])
