"""The exported script's loop. It runs on Python 3.10, and the script carries a copy of what it imports from Covey."""

import argparse
import gc
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.reporting.painter import Painter
from covey.testbeds.controller import Controller, Experiment

# Rounding must not carry a wheel that is at its limit past it, which the testbed would warn of.
HEADROOM = 1 - 1e-6


@dataclass(frozen=True, kw_only=True)
class RobotariumExperiment(Experiment):
    order: list[int]  # which of the episode's robots each of the testbed's is
    requested: list[list[float]]  # the poses that the testbed's start-up is asked for, which are well apart
    parking_ticks: int  # the most that the drive from there to the episode's first poses may take
    obstacles: list[list[list[float]]]  # the two ends of each segment that range sensors detect
    begin_parking: Any = None  # neither is needed if the start poses are well apart themselves
    park: Any = None


def run(
    experiment: RobotariumExperiment, robotarium: Any, show: bool = True, real_time: bool = True
) -> dict[str, float]:
    """Play one episode, and return its figures. Whatever ends it, the robots are stopped and the log is saved."""
    robots, controller, busy = len(experiment.order), Controller(0, experiment), []
    # The start-up runs in the constructor, and we need the object to stop the robots if that is interrupted.
    testbed = robotarium.__new__(robotarium)
    with np.errstate(all="ignore"), Signals() as signals:  # inf and NaN are ordinary values, as they are in JAX
        try:
            testbed.__init__(
                number_of_robots=robots,
                initial_conditions=np.array(experiment.requested)[experiment.order].T,
                show_figure=show,
                sim_in_real_time=real_time,
                use_distance_sensors="ranges" in experiment.sensors,
                obstacles=np.array(experiment.obstacles) if experiment.obstacles else None,
            )
            gc.freeze()  # a full collection, over everything that has been imported, could take most of a tick
            if experiment.park:
                park_team(experiment, testbed, controller)
            play(experiment, testbed, show, controller, busy)
        finally:
            signals.ending = True
            try:
                controller.save()  # first, as it takes milliseconds, and a failed testbed may never answer
            finally:
                stop(testbed, robots)
            figures = report(controller, busy)
    testbed.debug()
    return figures


def rows(experiment: RobotariumExperiment, columns: np.ndarray) -> np.ndarray:
    """Turn the testbed's array, with a column for each robot, into rows in the episode's order of robots."""
    return np.asarray(columns).T[np.argsort(experiment.order)]


def read_poses(experiment: RobotariumExperiment, testbed: Any, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The poses with a lost robot's replaced by its `last` one, and the poses as they were measured."""
    measured = rows(experiment, testbed.get_poses()).astype(np.float32)
    return np.where(np.isfinite(measured).all(axis=1, keepdims=True), measured, last), measured


def send(experiment: RobotariumExperiment, testbed: Any, commands: np.ndarray) -> None:
    testbed.set_velocities(np.arange(len(commands)), HEADROOM * commands[experiment.order].T.astype(float))
    testbed.step()


def park_team(experiment: RobotariumExperiment, testbed: Any, controller: Controller) -> None:
    """Drive from the requested poses to the start poses, or until the time is up, and come to rest."""
    poses, measured = read_poses(experiment, testbed, np.array(experiment.requested, np.float32))
    (state,), parked = experiment.begin_parking(poses), False

    def advance(commands: np.ndarray) -> None:
        nonlocal poses, measured
        send(experiment, testbed, commands)
        before, (poses, measured) = measured, read_poses(experiment, testbed, poses)
        controller.latency.update(before, commands, measured)

    for _ in range(experiment.parking_ticks - experiment.max_latency - 1):
        found = np.isfinite(measured).all()
        commands, state, parked = experiment.park(poses, state, np.int32(controller.latency.ticks), found)
        if parked:
            break
        advance(commands)
    still = np.zeros((len(poses), 2), np.float32)
    for _ in range(experiment.max_latency):  # the episode begins with no command in flight
        advance(still)
    send(experiment, testbed, still)
    if not parked:
        error = np.linalg.norm((poses - controller.start)[:, :2], axis=1).max()
        print(
            f"Parking did not finish in time. The episode begins with the robots up to {error:.2f} m from their starts."
        )


def play(experiment: RobotariumExperiment, testbed: Any, show: bool, controller: Controller, busy: list[float]) -> None:
    """`busy` gains the seconds that each tick's work takes."""
    painter = Painter(testbed._axes_handle, experiment.forms) if show else None
    sensors = {
        "ranges": lambda: testbed.get_distances(),
        "encoders": lambda: testbed.get_encoders(),
        "gyro": lambda: testbed.get_gyros()[2:],
    }
    while True:
        poses = rows(experiment, testbed.get_poses())
        commands = controller.step(poses, **{name: rows(experiment, sensors[name]()) for name in experiment.sensors})
        if controller.done:
            return
        if painter:
            painter.paint(controller.scene())
        busy.append(time.perf_counter() - controller.ticks[-1][0])
        send(experiment, testbed, commands)


class Signals:
    """Turns a termination signal into an exception, and ignores any that comes once the script is ending."""

    def __enter__(self) -> "Signals":
        self.ending, self.before = False, {}
        for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal)):
            number = getattr(signal, name)
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):  # so nohup keeps its effect
                with suppress(ValueError):  # only the main thread gets signals
                    self.before[number] = signal.signal(number, self.handle)
        return self

    def handle(self, number: int, _: object) -> None:
        if not self.ending:
            self.ending = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def __exit__(self, *_: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)


def stop(testbed: Any, robots: int) -> None:
    try:
        testbed.set_velocities(np.arange(robots), np.zeros((2, robots)))
        try:
            testbed.step()
        except AssertionError:  # it insists on one measurement between two steps
            testbed.get_poses()
            testbed.step()
    except Exception as error:
        print(f"Could not stop the robots: {error!r}", file=sys.stderr)


def report(controller: Controller, busy: list[float]) -> dict[str, float]:
    if not busy:
        return {}
    figures = controller.score() | {"tick_ms_mean": 1000 * float(np.mean(busy)), "tick_ms_max": 1000 * max(busy)}
    if controller.latency.informed:
        figures.setdefault("latency_ticks", float(controller.latency.ticks))
    for name, value in figures.items():
        print(f"{name}: {value:.6g}")
    if controller.latency.ticks == controller.experiment.max_latency:
        print("The latency may be longer, as the script looks no further. Export with a larger world.latency_ticks.")
    if controller.lost:
        print(
            f"A pose was not finite at {controller.lost} ticks. "
            "The team stood still for those, and the last pose was kept."
        )
    return figures


def main(experiment: RobotariumExperiment, robotarium: type) -> None:
    parser = argparse.ArgumentParser(description="A Covey team on the Robotarium or its simulator.")
    parser.add_argument("--fast", action="store_true", help="draw nothing, and do not wait for real time")
    fast = parser.parse_known_args()[0].fast
    run(experiment, robotarium, show=not fast, real_time=not fast)
