"""Plays an exported script where it can import neither JAX nor Covey, and records the calls of its functions.

Usage: player.py SCRIPT SIMULATOR..., where each is a class in `simulators.py` or the official simulator's folder. It
leaves the records in plays.pickle. With the official simulator alone, it needs only Python 3.10 and that simulator.
"""

import gc
import io
import pickle
import runpy
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase

MAX_START_UP_SECONDS = 900
DISTURBED_TICKS = 150  # of the episode, rounded up to whole time steps
Recorder = runpy.run_path(str(Path(__file__).parents[2] / "calls.py"))["Recorder"]  # Covey may not be installed


def load(simulator: str) -> Any:
    """Make a simulator importable as `rps`, and return its class."""
    if not Path(simulator).is_absolute():
        sys.path.insert(0, str(Path(__file__).parents[4]))
        module = import_module("covey.testbeds.robotarium.script.simulators")
        sys.modules["rps.robotarium"] = module
        np.random.seed(0)
        return getattr(module, simulator)
    sys.path.insert(0, simulator)
    sys.dont_write_bytecode = True  # in the user's checkout

    class Bounded(import_module("rps.robotarium").Robotarium):
        def step(self) -> None:
            """The official start-up never gives up."""
            if self.initializing and self._iteration * self.TIME_STEP > MAX_START_UP_SECONDS:
                sys.exit("The testbed's start-up did not reach the start poses in 900 s. Try another --seed.")
            super().step()

    return Bounded


def play(script: dict[str, Any], simulator: Any, disturbed: bool) -> dict[str, Any]:
    """Run the script, and return the fields of a `dry_run.Play`."""
    experiment = script["EXPERIMENT"]
    testbed: Any = None
    computed = altered = 0  # `computed` holds the commands that have yet to be sent

    class Watched(simulator):
        def __init__(self, **options: Any) -> None:
            nonlocal testbed
            super().__init__(**options)
            testbed = self

        def set_velocities(self, ids: np.ndarray, commands: np.ndarray) -> None:
            nonlocal computed, altered
            if testbed:  # and so past the start-up
                altered += not np.all(np.abs(commands - computed) <= 1e-5)
                computed = 0
            super().set_velocities(ids, commands)

    def after(name: str, results: tuple) -> tuple:
        nonlocal computed
        if name == "control" or (name == "park" and not results[2]):
            computed = results[0][experiment.order].T
        if name == "apply_rules" and disturbed and recorder.steps * experiment.ticks >= DISTURBED_TICKS:
            return results[0], True
        return results

    recorder = Recorder(experiment, after)
    with redirect_stdout(io.StringIO()) as printed:
        figures = script["run"](recorder.experiment, Watched, show=not disturbed, real_time=False)
    if not disturbed:
        testbed._axes_handle.figure.savefig("projector.png")
    return {"printed": printed.getvalue(), "figures": figures, "altered": altered, "calls": recorder.calls}


def main(path: str, *simulators: str) -> None:
    modules: dict[str, Any] = sys.modules
    modules.update(jax=None, jaxlib=None)
    matplotlib.use("agg")
    FigureCanvasBase.draw_idle = lambda *_, **__: None  # nobody is watching; the scene is drawn once, at the end
    classes = {name: load(name) for name in simulators}
    modules.update(dict.fromkeys(["covey", *(name for name in modules if name.startswith("covey."))]))
    script = runpy.run_path(path)
    plays = [play(script, simulator, disturbed=name == "Disturbed") for name, simulator in classes.items()]
    Path("plays.pickle").write_bytes(pickle.dumps(plays))


if __name__ == "__main__":
    gc.disable()  # it would only search the modules and the records, again and again
    main(*sys.argv[1:])
