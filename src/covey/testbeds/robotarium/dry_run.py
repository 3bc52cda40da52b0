"""Trying a script in another process before anyone queues for the testbed with it."""

import json
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from covey.errors import CoveyError

REHEARSAL = Path(__file__).with_name("runtime") / "rehearsal.py"

# For each function that is compared with Covey, stacked over its calls: when it was called (the order among all calls,
# whether under disturbance, and the time step), then the arrays that it took, then those that it gave.
Calls = dict[str, list[np.ndarray]]


class DryRun(NamedTuple):
    verdict: str  # the testbed's own words
    figures: dict[str, float]  # what the script printed
    trajectory: Float[np.ndarray, "ticks+1 robots 3"]
    actions: Shaped[np.ndarray, "steps robots ..."]
    calls: Calls


def check_simulator(folder: Path) -> None:
    if not (folder / "rps" / "robotarium.py").is_file():
        raise CoveyError(
            f"{folder} is not the official simulator: it has no rps/robotarium.py. "
            "Name a checkout of robotarium/robotarium_python_simulator, version 2."
        )
    if not find_spec("cvxopt"):
        raise CoveyError("The official simulator needs the package cvxopt. Run `pip install cvxopt`.")


def dry_run(script: Path, simulator: Path | None = None, python: str = sys.executable) -> DryRun:
    """Raises unless the script runs to its end and the testbed would accept it."""
    paths = [str(path.resolve()) for path in (script, simulator) if path]
    with tempfile.TemporaryDirectory() as name:
        done = subprocess.run(
            [python, "-B", str(REHEARSAL), *paths], cwd=name, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise CoveyError(f"The script failed its dry run: {done.stderr.strip().rpartition(chr(10))[2]}")
        accepted = re.search(r"^No (errors or warnings|hard errors).*", done.stdout, re.MULTILINE)
        if not accepted:
            reasons = " ".join(done.stdout[done.stdout.find("Errors detected") :].split())
            raise CoveyError(f"The testbed would reject this script. {reasons}")
        folder = Path(name)
        report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
        if report["disturbed_faults"]:
            raise CoveyError(
                f"The testbed would reject this script. Under its latency and noise, {report['disturbed_faults']} "
                "ticks broke the rules. Export with world.compensate=true, or try another --seed."
            )
        if report["altered"]:
            raise CoveyError(f"In {report['altered']} ticks, the script sent other commands than those it computed.")
        verdict = " ".join(accepted[0].split())
        calls: Calls = {}
        with np.load(folder / "calls.npz") as columns:
            for key, column in columns.items():
                calls.setdefault(key.split()[0], []).append(column)
        trajectory, actions = np.load(folder / "trajectory.npy"), np.load(folder / "actions.npy")
        return DryRun(verdict, report["figures"], trajectory, actions, calls)
