"""What the benchmarks share: the official simulator, the machine's description, and the results folder."""

import contextlib
import io
import json
import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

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
    with contextlib.redirect_stdout(io.StringIO()):
        return official("robotarium").Robotarium(
            number_of_robots=len(poses),
            initial_conditions=poses.T.astype(float),
            show_figure=False,
            sim_in_real_time=False,
            skip_initialization=True,
        )


def covey_command(*arguments, **options):
    """Its standard output."""
    command = [sys.executable, "-m", "covey", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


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
    row = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in row.items()}
    print(row, flush=True)
    return row
