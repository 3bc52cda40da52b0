"""The exported script: the traced policy, task and filter, around the loop in `runtime.py`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.actors.actor import Actor
from covey.codegen.translate import trace
from covey.env import Env
from covey.errors import CoveyError
from covey.reporting import painter
from covey.sim.control.tick import Poses
from covey.sim.robots import TICK
from covey.tasks.solids import outlines
from covey.testbeds.program import ControlProgram, deployed_world
from covey.testbeds.robotarium.constants import TESTBED_ROBOTS, TESTBED_SECONDS
from covey.testbeds.robotarium.script import runtime
from covey.testbeds.robotarium.script.parking import PARKING_SECONDS, Parking

START_UP_SECONDS = 200  # the start-up has taken other users of the testbed from 34 to 192
OVERRUN_FACTOR = 1.1  # an allowance for ticks that overrun

HEADER = '''"""One episode of a robot team, exported by Covey for the Robotarium. Upload this file as it is.

Ask for a duration of {duration} s. The episode lasts up to {seconds:.0f} s. The rest allows for the testbed's start-up,
which has taken other users from 34 to 192 s, and for up to {parking} s in which the script parks the robots.

The script also runs on the official simulator, where --fast skips the drawing and the waiting. However the script ends,
it stops the robots, prints the metrics so far, and saves trajectory.npy, actions.npy, times.npy and result.npy, with a
number in their names if those are taken. Give result.npy to `covey compare`.

The functions at the end were generated from the policy, the task and the safety filter. To change them, export again.
"""

from rps.robotarium import Robotarium'''


class Program(ControlProgram):
    """One episode, and the parking before it."""

    preset, episodes = "testbed", 1

    def __init__(self, actor: Actor, seed: int) -> None:
        super().__init__(actor, seed)
        # The parking always compensates, as it brings the robots close together.
        cautious, now = (
            deployed_world(dataclasses.replace(self.world, compensate=True), self.preset),
            self.first.state.now,
        )
        self.parking = Parking(cautious, np.asarray(now.poses), self.env.solids(now), self.max_latency)

    @staticmethod
    def check(env: Env) -> None:
        if not env.world.is_robotarium:
            raise CoveyError(
                "The Robotarium has other robots or another arena than this world. Export with --target python or "
                "--target ros2."
            )
        ControlProgram.check(env)
        if env.robots > TESTBED_ROBOTS:
            raise CoveyError(
                f"The testbed has {TESTBED_ROBOTS} robots, and this team has {env.robots}. Lower task.robots."
            )
        if env.horizon > (most := int(TESTBED_SECONDS / TICK / env.task.ticks)):
            raise CoveyError(
                f"The testbed allows {TESTBED_SECONDS} s, which is {most} time steps, and this task has {env.horizon}. "
                "Lower task.horizon."
            )

    def start_up(self, poses: Poses) -> dict[Callable[..., tuple], tuple]:
        if not self.parking.needed:
            return {}
        (state,) = trace(begin_parking := self.parking.begin_parking, poses)[1]
        return {begin_parking: (poses,), self.parking.park: (poses, state, np.int32(0), np.True_)}

    def constants(self) -> dict[str, Any]:
        return super().constants() | {
            "order": self.parking.order,
            "requested": self.parking.requested.round(4).tolist(),
            "starts": [self.parking.start.round(4).tolist()],
            "parking_ticks": int(PARKING_SECONDS / TICK),
            "obstacles": np.asarray(outlines(self.env.task.obstacles(self.first.state.now)), float).round(6).tolist(),
        }


def episode_seconds(env: Env) -> float:
    return env.horizon * env.task.ticks * TICK


def duration(env: Env) -> int:
    """The seconds to ask the testbed for, up to the most that it allows."""
    seconds = START_UP_SECONDS + OVERRUN_FACTOR * (PARKING_SECONDS + episode_seconds(env))
    return min(10 * math.ceil(seconds / 10), TESTBED_SECONDS)


def write_script(actor: Actor, seed: int) -> str:
    return script_of(Program(actor, seed))


def script_of(program: Program) -> str:
    header = HEADER.format(
        duration=duration(program.env), seconds=episode_seconds(program.env), parking=PARKING_SECONDS
    )
    source = program.source(header, (runtime, painter), runtime.RobotariumExperiment)
    return source + '\nif __name__ == "__main__":\n    main(EXPERIMENT, Robotarium)\n'
