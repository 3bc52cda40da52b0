"""What the benchmarks share: the official simulator, the machine's description, and the results folder."""

import json
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import numpy as np

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several processes may share one GPU

RESULTS = Path(__file__).with_name("results")


def simulator_folder():
    if not os.environ.get("ROBOTARIUM_SIMULATOR"):
        sys.exit("Set ROBOTARIUM_SIMULATOR to a checkout of robotarium/robotarium_python_simulator v2.1.0.")
    return Path(os.environ["ROBOTARIUM_SIMULATOR"]).resolve()


def official(module):
    """A module of the official simulator, such as "utilities.controllers"."""
    if (folder := str(simulator_folder())) not in sys.path:
        sys.path.insert(0, folder)
    return import_module(f"rps.{module}")


def official_testbed(poses):
    """With no figure, no waiting and no start-up, so that only the simulation is timed."""
    module = official("robotarium")
    # Even with no start-up it draws charger slots, and has only 22.
    with mock.patch.object(module, "generate_initial_poses", return_value=poses.T):
        return module.Robotarium(
            number_of_robots=len(poses),
            initial_conditions=poses.T.astype(float),
            show_figure=False,
            sim_in_real_time=False,
            skip_initialization=True,
        )


def versions():
    """The variables with which a new process imports this Covey, and an earlier one."""
    if not os.environ.get("BASELINE"):
        sys.exit("Set BASELINE to a checkout of the Covey to compare with.")
    folders = {"now": Path(__file__).parents[1], "baseline": Path(os.environ["BASELINE"])}
    return {name: {"PYTHONPATH": str(folder.resolve() / "src")} for name, folder in folders.items()}


def use_cores(count):
    """Call before JAX starts, which sizes its thread pool once. Only Linux can do this."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def worker(cores):
    """A fresh process on that many cores."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_cores, (cores,))


def kernels():
    """Those that run here: on a GPU, only the JAX path."""
    import covey

    return ["native", "jax"] if covey.make("warehouse").kernel == "native" else ["jax"]


def machine():
    import jax

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return {
        "processor": next((x.split(": ")[1] for x in lines if x.startswith("model name")), platform.processor()),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        "jax": version("jax"),
    }


def save(name, rows):
    """One row a line, in results/NAME.json. A GPU's results go beside the CPU's."""
    import jax

    suffix = "" if jax.default_backend() == "cpu" else f"-{jax.default_backend()}"
    lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}{suffix}.json").write_text(f'{{"machine": {json.dumps(machine())},\n "rows": [\n{lines}\n]}}\n')


def report(**row):
    row = {
        name: float(f"{value:.4g}") if isinstance(value, float | np.floating) else value for name, value in row.items()
    }
    print(row, flush=True)
    return row
