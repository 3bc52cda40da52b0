"""The exported script's loop. It runs on Python 3.10, and the script carries a copy of what it imports from Covey."""

import argparse
import gc
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.reporting.painter import Painter
from covey.testbeds.latency import LatencyEstimator

# Rounding must not carry a wheel that is at its limit past it, which the testbed would warn of.
HEADROOM = 1 - 1e-6
NO_READING = {"ranges": -1, "encoders": 0, "gyro": 0}  # in place of a NaN, which a recurrent policy would never forget


class Experiment(NamedTuple):
    """The traced functions, whose docstrings say what they do, and what the loop needs to know to call them."""

    order: list[int]  # which of the episode's robots each of the testbed's is
    requested: list[list[float]]  # the poses that the testbed's start-up is asked for, which are well apart
    start: list[list[float]]  # the episode's first poses
    parking_ticks: int  # the most that the drive from the first to the second may take
    ticks: int  # between two actions
    latency: int  # the ticks that a command is expected to take, until that has been measured
    max_latency: int
    radius: float  # of a robot, in metres
    tick: float  # in seconds
    sensors: list[str]  # in the order in which `begin` and `apply_rules` take their readings
    obstacles: list[list[list[float]]]  # the two ends of each segment that range sensors detect
    label: str  # which policy, episode and settings these are
    figures: list[str]  # the names of what `score` returns
    forms: list[tuple[str, tuple[str, ...]]]
    begin: Callable[..., Any]
    decide: Callable[..., Any]
    control: Callable[..., Any]
    apply_rules: Callable[..., Any]
    score: Callable[..., Any]
    scene: Callable[..., Any]
    begin_parking: Any = None  # neither is needed if the start poses are well apart themselves
    park: Any = None


class ExperimentLog:
    """What has happened so far. Each entry is added whole, so an interruption leaves none half made."""

    def __init__(self, experiment: Experiment) -> None:
        robots, latencies = len(experiment.start), (experiment.latency, experiment.max_latency)
        self.latency = LatencyEstimator(robots, *latencies, experiment.radius, experiment.tick)
        self.ticks: list[tuple[float, np.ndarray]] = []  # when the poses were measured, and what they were
        self.choices: list[np.ndarray] = []
        self.commands: list[np.ndarray] = []  # one follows each measurement but the last
        self.readings: list[dict[str, np.ndarray]] = []  # one goes with each measurement
        self.busy: list[float] = []  # the seconds that each tick's work took
        self.lost = 0  # measurements in which a pose was not finite
        self.episode: Any = None  # as of the last whole time step


def run(experiment: Experiment, robotarium: Any, show: bool = True, real_time: bool = True) -> dict[str, float]:
    """Play one episode, and return its figures. Whatever ends it, the robots are stopped and the log is saved."""
    robots, log = len(experiment.start), ExperimentLog(experiment)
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
                park_team(experiment, testbed, log)
            play(experiment, testbed, show, log)
        finally:
            signals.ending = True
            try:
                save(experiment, log)  # first, as it takes milliseconds, and a failed testbed may never answer
            finally:
                stop(testbed, robots)
            figures = report(experiment, log)
    testbed.debug()
    return figures


def rows(experiment: Experiment, columns: np.ndarray) -> np.ndarray:
    """Turn the testbed's array, with a column for each robot, into rows in the episode's order of robots."""
    return np.asarray(columns).T[np.argsort(experiment.order)]


def read_poses(experiment: Experiment, testbed: Any, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The poses with a lost robot's replaced by its `last` one, and the poses as they were measured."""
    measured = rows(experiment, testbed.get_poses()).astype(np.float32)
    return np.where(np.isfinite(measured).all(axis=1, keepdims=True), measured, last), measured


def send(experiment: Experiment, testbed: Any, commands: np.ndarray) -> None:
    testbed.set_velocities(np.arange(len(commands)), HEADROOM * commands[experiment.order].T.astype(float))
    testbed.step()


def park_team(experiment: Experiment, testbed: Any, log: ExperimentLog) -> None:
    """Drive from the requested poses to the start poses, or until the time is up, and come to rest."""
    poses, measured = read_poses(experiment, testbed, np.array(experiment.requested, np.float32))
    (state,), parked = experiment.begin_parking(poses), False

    def advance(commands: np.ndarray) -> None:
        nonlocal poses, measured
        send(experiment, testbed, commands)
        before, (poses, measured) = measured, read_poses(experiment, testbed, poses)
        log.latency.update(before, commands, measured)

    for _ in range(experiment.parking_ticks - experiment.max_latency - 1):
        found = np.isfinite(measured).all()
        commands, state, parked = experiment.park(poses, state, np.int32(log.latency.ticks), found)
        if parked:
            break
        advance(commands)
    still = np.zeros((len(poses), 2), np.float32)
    for _ in range(experiment.max_latency):  # the episode begins with no command in flight
        advance(still)
    send(experiment, testbed, still)
    if not parked:
        error = np.linalg.norm((poses - experiment.start)[:, :2], axis=1).max()
        print(
            f"Parking did not finish in time. The episode begins with the robots up to {error:.2f} m from their starts."
        )


def play(experiment: Experiment, testbed: Any, show: bool, log: ExperimentLog) -> None:
    counts = []
    painter = Painter(testbed._axes_handle, experiment.forms) if show else None

    def measure(last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        poses, measured = read_poses(experiment, testbed, last)
        log.ticks.append((time.perf_counter(), poses))
        log.readings.append({name: rows(experiment, sensors[name]()) for name in experiment.sensors})
        log.lost += not np.isfinite(measured).all()
        return poses, measured

    def sense() -> list[np.ndarray]:
        """The latest readings, with NaN replaced, and with the encoders' counts since the last time step."""
        readings = dict(log.readings[-1])
        if "encoders" in readings:
            counts.append(readings["encoders"])
            readings["encoders"] = counts[-1] - counts[max(len(counts) - 2, 0)]
        return [np.where(np.isfinite(x), x, NO_READING[name]).astype(np.float32) for name, x in readings.items()]

    sensors = {
        "ranges": lambda: testbed.get_distances(),
        "encoders": lambda: testbed.get_encoders(),
        "gyro": lambda: testbed.get_gyros()[2:],
    }

    poses, measured = measure(np.array(experiment.start, np.float32))
    (log.episode,), over = experiment.begin(poses, sense()), False
    while not over:
        episode, actions, goals, loop = experiment.decide(log.episode)
        log.choices.append(actions)
        for _ in range(experiment.ticks):
            found = np.isfinite(measured).all()
            commands, loop = experiment.control(poses, goals, loop, np.int32(log.latency.ticks), found)
            if painter:
                painter.paint(*experiment.scene(episode, poses))
            log.busy.append(time.perf_counter() - log.ticks[-1][0])
            log.commands.append(commands)
            send(experiment, testbed, commands)
            before, (poses, measured) = measured, measure(poses)
            log.latency.update(before, commands, measured)
        log.episode, over = experiment.apply_rules(episode, actions, poses, loop, sense())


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


def save(experiment: Experiment, log: ExperimentLog) -> None:
    """Earlier files may be the only copy of a run, so they are kept, and these get the first number that is free."""
    if not log.ticks:
        return
    parts = {
        "trajectory": np.array([poses for _, poses in log.ticks], np.float32),
        "actions": np.array(log.choices),
        "times": np.array([when - log.ticks[0][0] for when, _ in log.ticks]),
    }
    # The testbed returns .npy files and no archives, so this is one record with a field for each part.
    record = parts | {name: np.array([x[name] for x in log.readings], np.float32) for name in experiment.sensors}
    record |= {"commands": np.array(log.commands, np.float32), "label": np.array(experiment.label)}
    result = np.array(tuple(record.values()), [(name, x.dtype, x.shape) for name, x in record.items()])
    files = {"result": result} | parts
    for number in count(1):
        ending = ".npy" if number == 1 else f"-{number}.npy"
        if any(Path(name + ending).exists() for name in files):
            continue
        with suppress(FileExistsError):  # another run has just taken the name, or it is a broken link
            for name, array in files.items():
                with Path(name + ending).open("xb") as file:
                    np.save(file, array)
            if number > 1:
                print(f"Saved as result{ending}, beside the files of an earlier run.", file=sys.stderr)
            return


def report(experiment: Experiment, log: ExperimentLog) -> dict[str, float]:
    if not log.busy:
        return {}
    figures = dict(zip(experiment.figures, map(float, experiment.score(log.episode)), strict=True))
    figures |= {"tick_ms_mean": 1000 * float(np.mean(log.busy)), "tick_ms_max": 1000 * max(log.busy)}
    if log.latency.informed:
        figures.setdefault("latency_ticks", float(log.latency.ticks))
    for name, value in figures.items():
        print(f"{name}: {value:.6g}")
    if log.latency.ticks == experiment.max_latency:
        print("The latency may be longer, as the script looks no further. Export with a larger world.latency_ticks.")
    if log.lost:
        print(f"A pose was not finite at {log.lost} ticks. The team stood still for those, and the last pose was kept.")
    return figures


def main(experiment: Experiment, robotarium: type) -> None:
    parser = argparse.ArgumentParser(description="A Covey team on the Robotarium or its simulator.")
    parser.add_argument("--fast", action="store_true", help="draw nothing, and do not wait for real time")
    fast = parser.parse_known_args()[0].fast
    run(experiment, robotarium, show=not fast, real_time=not fast)
