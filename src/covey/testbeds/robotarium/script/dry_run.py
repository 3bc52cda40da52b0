"""The dry run: playing a script in another process, and checking that it does what Covey does.

The episode is played whole, on Covey's `rps` or the official simulator. The parking and the episode's first ticks are
then played on Covey's `rps` with latency, noise and lost poses, which the official simulator lacks.
"""

import pickle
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
from covey.testbeds.agreement import check_agreement, with_references
from covey.testbeds.calls import Calls
from covey.testbeds.robotarium.script import player
from covey.testbeds.robotarium.script.program import Program


class Play(NamedTuple):
    """One run of the script, as `player.py` recorded it."""

    printed: str
    figures: dict[str, float]
    altered: int  # the ticks in which it sent other commands than those it had computed
    calls: Calls


class DryRun(NamedTuple):
    verdict: str  # the simulator's own words
    figures: dict[str, float]  # what the script printed
    trajectory: Float[np.ndarray, "ticks+1 robots 3"]
    actions: Shaped[np.ndarray, "steps robots ..."]
    plays: dict[str, Play]  # by the words that tell a user which it was


def check_simulator(folder: Path) -> None:
    if not (folder / "rps" / "robotarium.py").is_file():
        raise CoveyError(
            f"{folder} is not the official simulator: it has no rps/robotarium.py. "
            "Name a checkout of robotarium/robotarium_python_simulator, version 2."
        )
    if not find_spec("cvxopt"):
        raise CoveyError("The official simulator needs the package cvxopt. Run `pip install cvxopt`.")


def checked_dry_run(
    program: Program, script: Path, simulator: Path | None = None, python: str = sys.executable
) -> DryRun:
    """Raises unless the testbed would accept the script, and it does what `program` does."""
    result, references = with_references(program, lambda: dry_run(script, simulator, python))
    for conditions, play in result.plays.items():
        check_agreement(references, play.calls, conditions)
    return result


def dry_run(script: Path, simulator: Path | None = None, python: str = sys.executable) -> DryRun:
    """Raises unless the script runs to its end and the testbed would accept it. `python` runs `simulator`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if simulator:
            (whole,) = _play(python, script, folder, str(simulator.resolve()))
            (disturbed,) = _play(sys.executable, script, folder, "Disturbed")
        else:
            whole, disturbed = _play(sys.executable, script, folder, "Undisturbed", "Disturbed")
        trajectory, actions = np.load(folder / "trajectory.npy"), np.load(folder / "actions.npy")
    verdict = _verdict(whole, "The testbed would reject this script. {}")
    remedy = "Export with world.compensate=true, or try another --seed."
    _verdict(disturbed, f"The testbed would reject this script under its latency and noise. {{}} {remedy}")
    if altered := whole.altered + disturbed.altered:
        raise CoveyError(f"In {altered} ticks, the script sent other commands than those it computed.")
    return DryRun(verdict, whole.figures, trajectory, actions, {"": whole, " under latency and noise": disturbed})


def _play(python: str, script: Path, folder: Path, *simulators: str) -> list[Play]:
    command = [python, player.__file__, script.resolve(), *simulators]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CoveyError(f"The script failed its dry run: {done.stderr.strip().rpartition(chr(10))[2]}")
    return [Play(**fields) for fields in pickle.loads((folder / "plays.pickle").read_bytes())]


def _verdict(play: Play, rejection: str) -> str:
    """The simulator's line of acceptance. Without one, its reasons are raised in the `{}` of `rejection`."""
    if not (accepted := re.search(r"^No (errors or warnings|hard errors).*", play.printed, re.MULTILINE)):
        raise CoveyError(rejection.format(" ".join(play.printed[play.printed.find("Errors detected") :].split())))
    return " ".join(accepted[0].split())
