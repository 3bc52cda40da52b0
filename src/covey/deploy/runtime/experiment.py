"""The exported script's loop."""

import argparse
import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.draw.painter import Painter

# Rounding must not carry a wheel that is at its limit past it, which the testbed would warn of.
HEADROOM = 1 - 1e-6


class Experiment(NamedTuple):
    """The traced functions, whose docstrings say what they do, and what the loop needs to know to call them."""

    start: list[list[float]]  # one pose a robot
    ticks: int  # in a decision
    sensors: list[str]  # in the order in which `begin` and `settle` take their readings
    obstacles: list[list[list[float]]]  # the two ends of each segment that range sensors meet
    label: str  # which policy, episode and settings these are
    figures: list[str]  # the names of what `score` returns
    forms: list[tuple[str, tuple[str, ...]]]
    begin: Callable[..., Any]
    decide: Callable[..., Any]
    control: Callable[..., Any]
    settle: Callable[..., Any]
    score: Callable[..., Any]
    scene: Callable[..., Any]


def run(experiment: Experiment, robotarium: type, show: bool = True, real_time: bool = True) -> dict[str, float]:
    """Play one episode, save it, and return its figures."""
    robots = len(experiment.start)
    testbed = robotarium(
        number_of_robots=robots,
        initial_conditions=np.array(experiment.start).T,
        show_figure=show,
        sim_in_real_time=real_time,
        use_distance_sensors="ranges" in experiment.sensors,
        obstacles=np.array(experiment.obstacles) if experiment.obstacles else None,
    )
    painter = Painter(testbed._axes_handle, experiment.forms) if show else None
    trajectory, choices, busy, counts = [], [], [], []

    def measure() -> np.ndarray:
        trajectory.append(testbed.get_poses().T.astype(np.float32))
        return trajectory[-1]

    def sense() -> list[np.ndarray]:
        return [np.array(sensors[name]().T, np.float32) for name in experiment.sensors]

    def count() -> np.ndarray:
        """Since the last decision."""
        counts.append(testbed.get_encoders())
        return counts[-1] - counts[max(len(counts) - 2, 0)]

    sensors = {"ranges": lambda: testbed.get_distances(), "encoders": count, "gyro": lambda: testbed.get_gyros()[2:]}

    def send(commands: np.ndarray) -> None:
        testbed.set_velocities(np.arange(robots), HEADROOM * commands.T.astype(float))
        testbed.step()

    gc.freeze()  # a full collection, over everything that has been imported, could take most of a tick
    poses = measure()
    (episode,), over, woke = experiment.begin(poses, sense()), False, time.perf_counter()
    while not over:
        episode, actions, goals, solver = experiment.decide(episode)
        choices.append(actions)
        for _ in range(experiment.ticks):
            commands, solver = experiment.control(poses, goals, solver)
            if painter:
                painter.paint(*experiment.scene(episode, poses))
            busy.append(time.perf_counter() - woke)
            send(commands)
            poses, woke = measure(), time.perf_counter()
        episode, over = experiment.settle(episode, actions, poses, solver, sense())
    send(np.zeros((robots, 2)))

    save(np.array(trajectory), np.array(choices), np.array(experiment.label))
    figures = dict(zip(experiment.figures, map(float, experiment.score(episode)), strict=True))
    figures |= {"tick_ms_mean": 1000 * float(np.mean(busy)), "tick_ms_max": 1000 * max(busy)}
    for name, value in figures.items():
        print(f"{name}: {value:.6g}")
    testbed.debug()
    return figures


def save(trajectory: np.ndarray, actions: np.ndarray, label: np.ndarray) -> None:
    np.save("trajectory.npy", trajectory)
    np.save("actions.npy", actions)
    # The testbed returns .npy files and no archives, so this is one record with three fields.
    parts = {"trajectory": trajectory, "actions": actions, "label": label}
    np.save("result.npy", np.array(tuple(parts.values()), [(name, x.dtype, x.shape) for name, x in parts.items()]))


def main(experiment: Experiment, robotarium: type) -> None:
    parser = argparse.ArgumentParser(description="A Covey team on the Robotarium or its simulator.")
    parser.add_argument("--fast", action="store_true", help="draw nothing, and do not wait for real time")
    fast = parser.parse_known_args()[0].fast
    run(experiment, robotarium, show=not fast, real_time=not fast)
