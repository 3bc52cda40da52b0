"""The dry run: playing a script in another process, and checking that it does what Covey does.

The episode is played whole, on Covey's `rps` or the official simulator. The parking and the episode's first ticks are
then played on Covey's `rps` with latency, noise and lost poses, which the official simulator lacks.
"""

import pickle
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from covey.codegen.agreement import Reference
from covey.errors import CoveyError
from covey.testbeds.robotarium.script import player
from covey.testbeds.robotarium.script.program import Program

REPORTED_FIRST = ("for actions", "for commands", ".step.reward", ".step.metrics")  # in preference to any state


class Play(NamedTuple):
    """One run of the script, as `player.py` recorded it."""

    printed: str
    figures: dict[str, float]
    altered: int  # the ticks in which it sent other commands than those it had computed
    # For each function, stacked over its calls: the call's number and time step, its arguments, and its results.
    calls: dict[str, list[np.ndarray]]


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
    with ThreadPoolExecutor(1) as pool:  # JAX compiles while the script plays
        compiling = {
            name: pool.submit(Reference, function, examples, player.CHECKED[name])
            for function, examples in program.examples.items()
            if (name := function.__name__) in player.CHECKED
        }
        result = dry_run(script, simulator, python)
    references = {name: future.result() for name, future in compiling.items()}
    for conditions, play in result.plays.items():
        _check_agreement(references, play, conditions)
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


@np.errstate(all="ignore")
def _check_agreement(references: dict[str, Reference], play: Play, conditions: str) -> None:
    """Raises at the first action, command, reward, metric, observation or state in which the script differs."""
    suspects = [
        (tuple(when[index]), name, row, expected)
        for name, (when, *columns) in play.calls.items()
        for index, row, expected in references[name].mismatches(columns)
    ]
    for (_, step), name, row, expected in sorted(suspects, key=lambda suspect: suspect[0]):
        if differences := references[name].differences(row, expected):
            difference = max(differences, key=lambda text: any(words in text for words in REPORTED_FIRST))
            when = f"At time step {step}" if step else "At the start"
            raise CoveyError(
                f"The script does not do what Covey does. {when}{conditions}, {difference}, from the same poses and "
                "state. Write that part of the task or network with other operations, and report the difference as a "
                "bug."
            )
