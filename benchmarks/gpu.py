"""A first look at a GPU: the tests that depend on the device, then the simulator and training at sizes that suit one.

Usage: gpu.py [DIVISOR]. Every stage has a time limit, and together they stay under ten minutes. The divisor shrinks the
batches, to try the script on a CPU, where nothing is saved.
"""

import json
import subprocess
import sys
from pathlib import Path

from common import report, save
from training_speed import PPO, RNN, measure

TESTS = ["sim/test_reference.py", "sim/test_robots.py", "nets/test_policy.py", "runs/test_folder.py"]
TEST_SECONDS, CASE_SECONDS = 180, 55
CASES = [
    *(("simulator", envs) for envs in (4096, 65536)),
    *((algorithm, envs) for algorithm in ("ippo", "pqn") for envs in (1024, 8192)),
]


def steps_per_s(what, envs):
    if what == "simulator":
        import covey
        from covey.evaluation.stopwatch import Stopwatch

        return Stopwatch(covey.make("warehouse"), envs, sharded=False).rate(1)
    algo = PPO if what == "ippo" else {"algo.name": what}
    return measure(RNN | algo | {"algo.envs": envs, "run.steps": 10**11})["steps_per_s"]


def stage(command, seconds):
    """Whether a process succeeded, and the last line that it printed. Each has the device to itself."""
    try:
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return False, f"stopped after {seconds} s"
    return not done.returncode, (done.stdout.strip() or done.stderr.strip()).rpartition("\n")[2]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        print(steps_per_s(*json.loads(sys.argv[2])))
        sys.exit()
    divisor, folder = int(sys.argv[1]) if sys.argv[1:] else 1, Path(__file__).parents[1] / "tests"
    passed, summary = stage(
        ["-m", "pytest", "-q", "-n0", "-k", "not native", *(folder / x for x in TESTS)], TEST_SECONDS
    )
    rows = [report(case="tests", passed=passed, summary=summary)]
    for what, envs in CASES:
        passed, line = stage([__file__, "--case", json.dumps([what, envs // divisor])], CASE_SECONDS)
        rows.append(
            report(case=what, envs=envs // divisor, **{"steps_per_s": float(line)} if passed else {"error": line})
        )
    if divisor == 1:
        save("device", rows)
