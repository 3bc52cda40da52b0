"""How near the kernel comes to the core's arithmetic limit, for Warehouse under random play. For x86-64 Linux."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import jax
import numpy as np
from common import report, save, use_cores

import covey
from covey.native import build
from covey.sim.robotarium import kernel
from covey.sim.world import World

ENVS = 256
ARITHMETIC = re.compile(r"v(fn?m(add|sub)|mul|add|sub|min|max|div|sqrt|cmp|p?(and|or|xor|ternlog|blend))")


def typical_decision():
    """Poses and goals from every stage of an episode, with each block of 16 at one stage."""
    env, rng, stages = covey.make("warehouse"), np.random.default_rng(0), []
    state, _ = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 16))
    for _ in range(env.horizon):
        actions = rng.integers(5, size=(16, 4))
        goals = jax.vmap(env.world.goals)(state.now.poses, jax.vmap(env.targets)(state, actions))
        stages.append((state.now.poses, goals))
        state, _ = jax.vmap(env.step)(state, actions)
    return np.float32(stages)[np.linspace(2, env.horizon - 2, ENVS // 16, dtype=int)].swapaxes(0, 1).tobytes()


if __name__ == "__main__":
    use_cores(1)
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "arithmetic"), Path(__file__).with_suffix(".cc")
        macros = kernel.library(World(), 4, False).flags
        flags = [*build.FLAGS, *macros, "-no-pie", "-I", build.HEADERS, "-I", kernel.SOURCES]
        subprocess.run([*build.compiler(), *flags, source, "-o", program], check=True)
        listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", program], text=True)
        timing, *visits = subprocess.check_output([program, str(ENVS)], input=typical_decision()).decode().splitlines()
    lanes, kernel_s, peak_per_s = map(float, timing.split())
    mnemonics, ran = dict(re.findall(r"^ +(\w+):\t(\w+)", listing, re.MULTILINE)), Counter()
    for address, count in map(str.split, visits):
        ran[bool(ARITHMETIC.match(mnemonics.get(address, "")))] += int(count)
    ticks = 30 * ENVS / lanes
    row = report(
        lanes=int(lanes),
        decisions_per_s=ENVS / kernel_s,
        instructions_per_tick=ran.total() / ticks,
        arithmetic_per_tick=ran[True] / ticks,
        peak_per_s=peak_per_s,
        share_of_peak=ran[True] / kernel_s / peak_per_s,
    )
    save("arithmetic", [row])
