"""Checksums of each task's trajectories, and of the weights after a short run of each algorithm and network.

Run it before and after a change that should alter no result, and compare the output. It uses only the public
interface, so it runs against any release. Checksums repeat on one machine with the same packages, and not across them.
"""

import hashlib
import logging
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

import covey

TASKS = [
    *("arctic-transport", "discovery", "material-transport", "warehouse", "navigation", "foraging", "predator-prey"),
    *("rware", "firefighting", "mining", "material-transport-cash", "predator-capture-prey", "cluttered-navigation"),
]
NOISE = {"action_noise": 0.03, "pose_noise": 0.01, "latency_ticks": 3, "wheel_error": 0.1, "message_loss": 0.3}
ENVIRONMENTS = [
    *((task, {}) for task in TASKS),
    ("warehouse", {"world": NOISE, "sensors": ["ranges", "encoders", "gyro"], "wear": "failure", "horizon": 20}),
    ("rware", {"world": {"actions": "velocity", "kernel": "jax"}}),
    ("firefighting", {"world": {"actions": "offset"}, "wear": "drain"}),
    ("doorway", {"world": {"preset": "moderate"}, "sensors": ["ranges"]}),
    ("doorway", {"world": {"preset": "moderate", "kernel": "jax", "barrier": "robust"}}),
    ("tag", {"world": {"controller": "pose"}}),
    ("formation", {"world": {"kernel": "jax", "preset": "mild"}}),
]
RUNS = [
    ("warehouse", "ippo", "rnn", {}),
    ("foraging", "mappo", "graph", {"world.actions": "velocity", "world.message_loss": 0.3}),
    ("predator-prey", "pqn", "mlp", {}),
    ("discovery", "qmix", "cash", {"algo.replay": 32}),
    ("mining", "dagger", "rnn", {"algo.replay": 32, "net.individual": True}),
    ("crowd", "ippo", "graph", {"task.robots": 6, "run.training_robots": 2}),
    ("tag", "ippo", "rnn", {}),
]
SHORT = {"task.horizon": 7, "algo.envs": 16, "algo.rollout": 5, "run.steps": 480, "run.checkpoint_seconds": 0}
EPISODES, STEPS = 8, 30


class Stop(Exception):
    pass


def checksum(tree):
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(tree))).hexdigest()[:16]


def trajectories(task, options):
    env, rng = covey.make(task, **options), np.random.default_rng(0)
    shape = (EPISODES, STEPS, env.robots)
    continuous = "actions" in options.get("world", {})
    actions = rng.uniform(-1, 1, (*shape, 2)) if continuous else rng.integers(5, size=shape)

    def episode(key, actions):
        return jax.lax.scan(env.step, env.reset(key)[0], actions)[1]

    return checksum(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), EPISODES), actions))


def weights(task, algo, net, settings):
    def stop_at_the_end(progress):  # scoring, drawing and exporting would take longer than the run
        if progress.steps == progress.total:
            raise Stop

    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        with suppress(Stop):
            covey.train(task, algo=algo, net=net, settings=SHORT | settings, out=run, progress=stop_at_the_end)
        return checksum(covey.load(run))


if __name__ == "__main__":
    logging.getLogger("covey").setLevel(logging.ERROR)
    for run in RUNS if "tasks" not in sys.argv else []:
        print(weights(*run), *run, flush=True)
    for environment in ENVIRONMENTS if "weights" not in sys.argv else []:
        print(trajectories(*environment), *environment, flush=True)
