"""What other robots, fleets and maps cost: time steps a second of 256 environments on one core, taking turns.

BASELINE  a checkout of the Covey to compare the Robotarium's speed with
MAPS      the YAML files of ROS maps, separated as in PATH
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from common import report, save, use_cores, versions

ENVS, ROUNDS, SECONDS = 256, 31, 0.05
MIXED = ["turtlebot3", "turtlebot4", "e-puck", "robomaster"]
WORLDS = {name: {"robot": name} for name in MIXED} | {"mixed": {"fleet": MIXED}}


def serve(cases):
    """Print each case's rate for each line of input."""
    use_cores(1)
    import covey
    from covey.api.speed import Stopwatch  # where the baseline has it too

    watches = [Stopwatch(covey.make(task, robots=robots, world=world), ENVS) for task, robots, world in cases]
    for _ in sys.stdin:
        print(json.dumps([watch.rate(SECONDS) for watch in watches]), flush=True)


def rounds(*servers):
    """For each server's variables and cases: each case's rates over the rounds."""
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = (([sys.executable, __file__, json.dumps(cases)], os.environ | x) for x, cases in servers)
        processes = [stack.enter_context(subprocess.Popen(command, env=x, **pipes)) for command, x in commands]
        for process in processes:
            turn(process)
        return [
            list(zip(*own, strict=True)) for own in zip(*([*map(turn, processes)] for _ in range(ROUNDS)), strict=True)
        ]


def turn(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def row(case, name, rates, reference):
    cost = statistics.median(theirs / ours for ours, theirs in zip(rates, reference, strict=True))
    return report(task=case[0], robots=case[1], world=name, steps_per_s=statistics.median(rates), cost=cost)


def against_baseline():
    cases = [("warehouse", 4, {}), ("crowd", 4, {}), ("crowd", 20, {}), ("warehouse", 4, {"preset": "mild"})]
    now, baseline = rounds(*((variables, cases) for variables in versions().values()))
    return [row(x, x[2].get("preset", "robotarium"), *rates) for x, *rates in zip(cases, now, baseline, strict=True)]


def against_robotarium(robots):
    maps = filter(None, os.environ.get("MAPS", "").split(os.pathsep))
    worlds = WORLDS | {Path(x).name: {"robot": "turtlebot3", "map": x} for x in maps}
    cases = [("crowd", robots, world) for world in ({}, *worlds.values())]
    ((reference, *others),) = rounds((versions()["now"], cases))
    return [row(cases[0], name, rates, reference) for name, rates in zip(worlds, others, strict=True)]


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(json.loads(sys.argv[1]))
    else:
        save("robots-speed", [*against_baseline(), *against_robotarium(4), *against_robotarium(12)])
