"""How long each shipped policy's script takes to reach its first poses: the testbed's start-up, then the parking.

Usage: start_up.py [TRIALS [POLICY...]]. Covey's `rps` plays the testbed, with the errors of the `testbed` preset, and
its start-up takes the official one's path. The parking is the script's own loop, around the JAX functions that the
script's were generated from. The results are saved only when every policy is played.
"""

import random
import sys
from types import SimpleNamespace

import jax
import numpy as np
from common import report, save

import covey
from covey.sim.presets import PRESETS, Disturbances
from covey.sim.robots import TICK
from covey.tasks import TASKS
from covey.testbeds.controller import Controller
from covey.testbeds.robotarium.constants import ROBOT
from covey.testbeds.robotarium.rps.base import Harness
from covey.testbeds.robotarium.rps.v2.robotarium import Robotarium
from covey.testbeds.robotarium.script.parking import PARKING_SECONDS
from covey.testbeds.robotarium.script.program import START_UP_SECONDS, Program
from covey.testbeds.robotarium.script.runtime import park_team, rows

ERRORS = Disturbances(**PRESETS["testbed"])


class Bounded(Robotarium):
    def step(self):
        if self.initializing and self._iteration * TICK > START_UP_SECONDS:
            raise TimeoutError
        super().step()


def trial(experiment, seed):
    """The seconds of the start-up and of the parking, the greatest distance from a start pose, and the violations."""
    random.seed(seed)
    np.random.seed(seed)
    Bounded._harness = Harness(ERRORS, seed)
    try:
        testbed = Bounded(
            number_of_robots=len(experiment.order), initial_conditions=experiment.requested[experiment.order].T
        )
    except TimeoutError:
        return np.inf, 0, 0, 0
    if experiment.park:
        park_team(experiment, testbed, Controller(0, experiment))
    monitor, reached = testbed._monitor.judged(), rows(experiment, testbed.get_poses())
    error = np.linalg.norm((reached - experiment.starts[0])[:, :2], axis=1).max()
    return TICK * monitor.start_up_ticks, TICK * monitor.ticks, error, monitor.too_close + monitor.outside


def measure(parking, trials):
    compiled = jax.jit(parking.park)

    def park(*arguments):
        commands, state, parked = compiled(*arguments)
        return np.asarray(commands), state, parked

    experiment = SimpleNamespace(
        order=parking.order,
        requested=parking.requested,
        starts=[parking.start],
        parking_ticks=int(PARKING_SECONDS / TICK),
        latency=ERRORS.latency_ticks,
        max_latency=parking.max_latency,
        radii=[ROBOT.radius],
        tick=TICK,
        begin_parking=jax.jit(parking.begin_parking),
        park=park if parking.needed else None,
    )
    start_up, parked, error, violations = np.transpose([trial(experiment, seed) for seed in range(trials)])
    return {
        "trials": trials,
        "overruns": int(np.isinf(start_up).sum()),
        "start_up_seconds_median": np.median(start_up),
        "start_up_seconds_max": start_up[np.isfinite(start_up)].max(initial=0),
        "unfinished_parkings": int((parked > PARKING_SECONDS - 2 * TICK).sum()),
        "parking_seconds_max": parked.max(),
        "error_max": error.max(),
        "violations": int(violations.sum()),
    }


if __name__ == "__main__":
    trials, names, results, measured = int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:], [], {}
    for name in names or [*TASKS, "cluttered-navigation-testbed"]:
        if (policy := covey.load(name)).env.dynamics.collides:
            parking = Program(policy, seed=0).parking
            if (key := (parking.start.tobytes(), parking.control.allowance)) not in measured:  # some tasks start alike
                measured[key] = measure(parking, trials)
            results.append(report(policy=name, robots=policy.env.robots, **measured[key]))
    if not names:
        save("start-up", results)
