"""The `python` target: one module with a `Controller`, and its dry run."""

import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np

from covey.errors import CoveyError
from covey.sim.robots import TICK
from covey.testbeds.agreement import check_agreement, with_references
from covey.testbeds.calls import Calls, Recorder
from covey.testbeds.program import ControlProgram

LATENCY_TICKS = 2  # of the dry run's robots

HEADER = '''"""A robot team's policy, task and safety filter, exported by Covey. It needs Python 3.10 and NumPy.

    controller = Controller()
    while not controller.done:           # once in every tick of 0.033 s
        send(controller.step(poses()))   # [robots, 3] of x, y and heading gives [robots, {parts}] of {command}
    controller.save()                    # result.npy, for `covey compare`

Your loop must stop the robots if it ends early, and must give NaN for a pose that is out of date.
Controller(episode=n) plays another of the export's {episodes} episodes.

The functions at the end were generated from the policy, the task and the safety filter. To change them, export again.
"""
'''


def write_module(program: ControlProgram, path: Path) -> dict[str, float]:
    """Return the figures of its dry run. Raises unless that is safe, and does what Covey does."""
    command = "(vx, vy, w)" if (slides := program.world.models.largest.slides) else "(v, w)"
    header = HEADER.format(parts=2 + slides, command=command, episodes=program.episodes)
    path.write_text(program.source(header), encoding="utf-8")
    lags = np.array([[model.low.lag] for model in program.world.models.dealt(program.env.robots)])
    (figures, calls), references = with_references(program, lambda: _dry_run(runpy.run_path(str(path)), lags))
    check_agreement(references, calls)
    if found := [kind for kind in program.first.step.safety.violations if figures[kind]]:
        raise CoveyError(f"The dry run had a violation ({', '.join(found)}). Export with world.compensate=true.")
    return figures


def _dry_run(module: dict[str, Any], lags: np.ndarray) -> tuple[dict[str, float], Calls]:
    """Play the first episode on robots that follow their commands late, with the motors' lag. No ray hits anything."""
    recorder = Recorder(module["EXPERIMENT"])
    controller, busy = module["Controller"](0, recorder.experiment), []
    poses, sensors = controller.start.astype(float), recorder.experiment.sensors
    if reason := controller.illegal(poses):
        raise CoveyError(f"The episode's own start is not legal. {reason}")
    readings = {name: np.full((len(poses), size), module["NO_READING"][name]) for name, size in sensors.items()}
    velocity = np.zeros((len(poses), 3))
    queue = [velocity] * LATENCY_TICKS
    while not controller.done:
        began = time.perf_counter()
        commands = controller.step(poses, **readings)
        busy.append(time.perf_counter() - began)
        queue.append(commands if commands.shape[1] == 3 else np.insert(commands, 1, 0, axis=1))
        velocity = velocity + TICK / (lags + TICK) * (queue.pop(0) - velocity)
        (ahead, left, turn), cos, sin = velocity.T, np.cos(poses[:, 2]), np.sin(poses[:, 2])
        poses = poses + TICK * np.column_stack([ahead * cos - left * sin, ahead * sin + left * cos, turn])
    return controller.score() | {
        "tick_ms_mean": 1000 * float(np.mean(busy)),
        "tick_ms_max": 1000 * max(busy),
    }, recorder.calls
