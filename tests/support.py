"""Reference values, and small tasks whose right answers are known."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from covey import fusion
from covey.algorithms import ALGORITHMS, TrainContext
from covey.algorithms.returns import RunningMeanStd
from covey.cli.app import main
from covey.config.keys import dotted
from covey.env import Env
from covey.evaluation.scoring import Evaluation
from covey.evaluation.statistics import Estimate
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.sim.world import World
from covey.tasks import Task, fields, shapes, teams

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
REFERENCE = json.loads((DATA / "testbed-reference.json").read_text())
EVALUATION = Evaluation("quiz", 1, 0, 0, Estimate(0.0, 0.0), {}, {}, 0.0)  # for a run whose scores do not matter
FIRST_CONTEXT = TrainContext(remaining=1.0, updates=0, return_stats=RunningMeanStd(0.0, 1.0, 0.0))


# The algorithms that train any task. The others need a signal, and have tests of their own.
UNCONSTRAINED = {name: cls for name, cls in ALGORITHMS.items() if not hasattr(cls, "cost_limit")}

# A run that compiles and trains in a few seconds.
TINY = {
    "task": {"robots": 2, "horizon": 5},
    "net": {"name": "mlp", "width": 4, "features": "raw"},
    "algo": {"envs": 16, "rollout": 3},
    "run": {"steps": 480, "eval_episodes": 2},
}


def small(name, **settings):
    """A built-in algorithm, with settings that learn a quiz in seconds."""
    cls = ALGORITHMS[name]
    # At this rate, less entropy sometimes loses one of the five actions before its secret is learnt.
    quick = {"envs": 32, "rollout": 16, "learning_rate": 0.01, "gamma": 0.5, "entropy_weight": 0.2, "replay": 128}
    return cls(name=name, **{key: value for key, value in quick.items() if hasattr(cls, key)} | settings)


def start_command(*arguments, cwd=None, **environment):
    command, env = [sys.executable, "-m", "covey", *map(str, arguments)], os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    return subprocess.Popen(command, text=True, cwd=cwd, env=env | environment, stdout=PIPE, stderr=PIPE)


def ended(process):
    try:
        said = process.communicate(timeout=600)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, *said)


def covey_command(*arguments, cwd=None, **environment):
    return ended(start_command(*arguments, cwd=cwd, **environment))


def covey_here(*arguments):
    """The command line in this process, which saves importing JAX and compiling again."""
    status, out, errors, handler = 0, io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with mock.patch.object(sys, "argv", ["covey", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(errors):
        try:
            main()
        except SystemExit as end:
            status = end.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())


def as_flags(*layers):
    keys = {key: value for layer in layers for key, value in dotted(layer).items()}
    return [word for key, value in keys.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def weights_and_log(run):
    """All but the clock."""
    rows = csv.DictReader(Path(run, "metrics.csv").read_text().splitlines())
    return Path(run, "weights.safetensors").read_bytes(), [row | {"seconds": None} for row in rows]


def tensorboard_scalars(run, tag):
    """An events file is records of a length, its checksum, a message and its checksum."""
    from tensorboardX.proto.event_pb2 import Event

    found = []
    for path in Path(run, "tensorboard").iterdir():
        stream = io.BytesIO(path.read_bytes())
        while head := stream.read(12):
            event = Event.FromString(stream.read(int.from_bytes(head[:8], "little") + 4)[:-4])
            found += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return found


class Interruption(Exception):
    pass


def interrupt_at(steps):
    def progress(update):
        if update.steps >= steps:
            raise Interruption

    return progress


def least_gap(path):
    """Between two collision points, at any tick. Worked out here in float64, apart from the simulator's own count."""
    x, y, heading = np.moveaxis(np.asarray(path, float), -1, 0)
    points = x + 1j * y + 0.025 * np.exp(1j * heading)
    first, second = np.triu_indices(points.shape[-1], 1)
    return np.abs(points[..., first] - points[..., second]).min(initial=np.inf)


def inside(path):
    return bool((np.abs(np.asarray(path)[..., :2]) <= (1.6, 1.0)).all())


def random_solids(rng, envs, count):
    """Rows of turned boxes, discs and walls."""
    form, angle = rng.integers(3, size=(envs, count, 1)), rng.uniform(-np.pi, np.pi, (envs, count, 1))
    centre, half = rng.uniform(-1, 1, (envs, count, 2)) * (1.5, 0.9), rng.uniform(0.01, 0.25, (envs, count, 2))
    sides, radius = half * np.array([(1, 1), (0, 0), (2, 0)])[form[..., 0]], half[..., :1] * (form == 1)
    return np.float32(np.concatenate([centre, np.cos(angle), np.sin(angle), sides, radius], axis=-1))


def drawn(rng, tree):
    return jax.tree.map(lambda x: np.float32(rng.normal(0, 0.3, np.shape(x))), tree)


def native_calls(function, *arguments):
    return str(jax.make_jaxpr(function)(*arguments)).count("ffi_call[")


def assert_fused_like_xla(function, *arguments, calls=3):
    """Compare the result, and the gradient of a random sum of it with respect to every argument."""

    def results(fused, *arguments):
        with fusion.enabled(fused):
            result, pull_back = jax.vjp(function, *arguments)
            cotangent = np.float32(np.random.default_rng(0).normal(size=result.shape))
            return function(*arguments), result, pull_back(cotangent)

    both = jax.jit(lambda *arguments: (results(True, *arguments), results(False, *arguments)))
    assert native_calls(both, *arguments) == calls
    for native, plain in zip(*map(jax.tree.leaves, both(*arguments)), strict=True):
        np.testing.assert_allclose(native, plain, atol=1e-4 * max(np.abs(plain).max(initial=0), 1))


def untrained(env, seed=0, **net):
    """A policy whose weights are large enough for its actions to vary."""
    rng = np.random.default_rng(seed)
    policy = Policy.create(rng, env, NetSettings(**net))
    return jax.tree.map(lambda weight: jax.device_put(np.array(weight) + rng.normal(0, 0.2, weight.shape)), policy)


@dataclass(frozen=True, kw_only=True)
class Quiz(Task):
    """Each robot earns 1 for playing its secret action. It sees the time, and the secret for `shown` time steps."""

    name = "quiz"
    headline = "right"
    ticks = 1

    robots: int = 2
    horizon: int = 6
    shown: int = 100
    may_end: bool = False  # if so, half the episodes end truly after 3 time steps

    def start(self, key):
        secret_key, end_key = jax.random.split(key)
        poses = jnp.zeros((self.robots, 3)).at[:, 0].set(0.5 * jnp.arange(self.robots))
        secret = jax.random.randint(secret_key, (self.robots,), 0, 5)
        short = self.may_end & jax.random.bernoulli(end_key)
        return poses, {"secret": secret, "time": jnp.int32(0), "right": jnp.zeros(()), "short": short}

    def advance(self, now, actions, key):
        right = (actions == now.state["secret"]).astype(float)
        return now._replace(state=now.state | {"time": now.state["time"] + 1, "right": right.mean()}), right

    def ended(self, now):
        return now.state["short"] & (now.state["time"] >= 3)

    def observe(self, now):
        secret = jnp.where(now.state["time"] < self.shown, now.state["secret"], -1)
        time = jnp.full(self.robots, now.state["time"])
        return {"time": fields.numbers(time, 0, self.horizon), "secret": fields.categories(secret, -1, 4)}

    def metrics(self, now):
        return {"right": now.state["right"]}

    def expert(self, now):
        return now.state["secret"]

    def scene(self, now):
        return [shapes.labels(jnp.zeros(2), ["costs $5 or $6 \"'''\n_{"])]


@dataclass(frozen=True, kw_only=True)
class Roles(Quiz):
    """The right action is a robot's class, which only its capabilities show."""

    visibility: str = "own"
    sampled: bool = True

    def lineup(self):
        return teams.classes(3, self.sampled)

    def advance(self, now, actions, key):
        return super().advance(now._replace(state=now.state | {"secret": self.expert(now)}), actions, key)

    def observe(self, now):
        return {"time": super().observe(now)["time"]}

    def expert(self, now):
        return now.capabilities.argmax(axis=1)


def quiz(**options):
    return Env(Quiz(**options), World(barrier="none"))
