"""The testbed's verdict on a script's experiments. Each Robotarium that the script makes is one experiment."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey.testbeds.robotarium.constants import COLLISION_DISTANCE, TESTBED_SECONDS, TICK
from covey.testbeds.robotarium.rps.rules import Log
from covey.testbeds.robotarium.rps.v2.start_up import StartUp
from covey.testbeds.robotarium.runner.outcome import Failure

LIMIT = f"the testbed's limit of {TESTBED_SECONDS} s"
SPREAD_THEM = "Spread them further apart, and inside the arena."
LIMIT_TICKS = int(TESTBED_SECONDS / TICK)


@dataclass(frozen=True)
class Experiment:
    log: Log
    made_at: list[tuple[str, int]]  # the script's own files and lines, innermost first
    skipped: StartUp | None


def skipped_start_up(experiments: Sequence[Experiment]) -> Failure | None:
    """The testbed never skips a start-up. One is simulated here unless it has room and time to spare."""
    durations: dict[bytes, int | None] = {}  # many experiments may share their initial conditions
    for experiment in experiments:
        start_up, left = experiment.skipped, LIMIT_TICKS - experiment.log.ticks
        if start_up is None or (left > LIMIT_TICKS / 2 and not start_up.crowded):
            continue
        if (key := start_up.goals.tobytes()) not in durations:
            durations[key] = start_up.ticks(LIMIT_TICKS)
        skips = "The script skips the start-up, which the testbed never does."
        if (ticks := durations[key]) is None:
            message = f"{skips} In it, the robots do not reach their initial conditions within {LIMIT}. {SPREAD_THEM}"
            return Failure.at("never started", message, experiment.made_at)
        if ticks > left:
            message = f"{skips} With that start-up of {ticks * TICK:.1f} s, the experiment runs past {LIMIT}."
            return Failure.at("never ended", message, experiment.made_at)
    return None


def rejection(experiments: Sequence[Experiment]) -> Failure | None:
    earlier = 0
    for log in (experiment.log for experiment in experiments):
        if (verdict := log.verdict()).first_violation is not None:
            close = f"two robots were within {COLLISION_DISTANCE} m {verdict.too_close:,} times"
            outside = f"a robot was outside the arena in {verdict.outside:,} ticks"
            found = [
                x for x in [(verdict.too_close, "too close", close), (verdict.outside, "outside", outside)] if x[0]
            ]
            return Failure(
                " and ".join(x[1] for x in found),
                f"The testbed would reject it: {', and '.join(x[2] for x in found)}. "
                f"The first violation came at {(earlier + verdict.first_violation) * TICK:.1f} s.",
            )
        earlier += log.ticks
    return None
