"""The testbed's verdict on a script's experiments. Each Robotarium that the script makes is one experiment."""

from collections.abc import Sequence
from typing import NamedTuple

from covey.sim.robots import TICK
from covey.testbeds.robotarium.constants import ROBOT, TESTBED_SECONDS
from covey.testbeds.robotarium.rps.arrays import Poses
from covey.testbeds.robotarium.rps.geometry import gaps
from covey.testbeds.robotarium.rps.rules import RuleMonitor
from covey.testbeds.robotarium.rps.v2.start_up import RADIUS, REACH, start_up_ticks
from covey.testbeds.robotarium.runner.outcome import Failure

LIMIT = f"the testbed's limit of {TESTBED_SECONDS} s"
SPREAD_THEM = "Spread them further apart, and inside the arena."
LIMIT_TICKS = int(TESTBED_SECONDS / TICK)


class ExperimentRecord(NamedTuple):
    monitor: RuleMonitor
    made_at: list[tuple[str, int]]  # the script's own files and lines, innermost first
    skipped_start_up: tuple[Poses, Poses] | None  # its chargers and goals


def skipped_start_up(experiments: Sequence[ExperimentRecord]) -> Failure | None:
    """The testbed never skips a start-up, so a skipped one is simulated here.

    That is needless if half of the time is left, and the barrier lets a robot pass between any two goals.
    """
    durations: dict[bytes, int | None] = {}  # many experiments may share their initial conditions
    for monitor, made_at, skipped in experiments:
        left = LIMIT_TICKS - monitor.ticks
        if skipped is None or (left > LIMIT_TICKS / 2 and (gaps(skipped[1], REACH) >= 2 * RADIUS).all()):
            continue
        if (key := skipped[1].tobytes()) not in durations:
            durations[key] = start_up_ticks(*skipped, LIMIT_TICKS)
        skips = "The script skips the start-up, which the testbed never does."
        if (ticks := durations[key]) is None:
            message = f"{skips} In it, the robots do not reach their initial conditions within {LIMIT}. {SPREAD_THEM}"
            return Failure.at("never started", message, made_at)
        if ticks > left:
            message = f"{skips} With that start-up of {ticks * TICK:.1f} s, the experiment runs past {LIMIT}."
            return Failure.at("never ended", message, made_at)
    return None


def rejection(monitors: Sequence[RuleMonitor]) -> Failure | None:
    earlier = 0
    for monitor in monitors:
        if monitor.first_violation is not None:
            found = {}
            if monitor.too_close:
                found["too close"] = f"two robots were within {ROBOT.collision_distance} m {monitor.too_close:,} times"
            if monitor.outside:
                found["outside"] = f"a robot was outside the arena in {monitor.outside:,} ticks"
            when = f"The first violation came at {(earlier + monitor.first_violation) * TICK:.1f} s."
            return Failure(" and ".join(found), f"The testbed would reject it: {', and '.join(found.values())}. {when}")
        earlier += monitor.ticks
    return None
