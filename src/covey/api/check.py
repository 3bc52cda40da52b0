"""Trying a user's task, network or algorithm before any training is spent on it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from covey.api.policies import EXPERIMENT, export, render, usual_target
from covey.api.process import REGISTRY, make, on_every_core
from covey.checking import hollow, learning, rules
from covey.config.classes import in_code_of
from covey.config.keys import Keys, of_arguments
from covey.config.registry import ClassLike
from covey.config.resolution import resolve
from covey.config.settings import TrainingSettings, adjust
from covey.env import Env
from covey.env.side import Side
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.testbeds.robotarium.script.program import Program


@on_every_core
def check(
    task: ClassLike,
    *,
    settings: Keys | None = None,
    progress: Callable[[str], object] | None = None,
    algo: ClassLike | None = None,
    net: ClassLike | None = None,
) -> None:
    """Try a task, and optionally an algorithm and a network, before any time is spent on training.

    The checks are that the task traces with fixed shapes, depends only on its random key, starts its robots safely,
    keeps every number finite, draws and exports. With `algo`, `net` or any setting outside `task` and `world`, two
    updates of training are tried too.

    A hollow task, in which an actor that ignores the task scores nearly as well as one that solves it, passes with a
    warning through the logger `covey`.

    Args:
        task: A task's name, a Python file or a class.
        settings: Settings as dotted keys or nested tables.
        progress: A function, such as `print`, that is given a line of text for each check that passes.
        algo: An algorithm's name, a Python file or a class.
        net: A network's name, a Python file or a class.

    Raises:
        CoveyError: At the first check that fails.
    """
    registry, typed = REGISTRY.open_all(of_arguments({"algo.name": algo, "net.name": net}, settings))
    chosen = None if all(key.startswith(("task.", "world.")) for key in typed) else resolve(registry, task, None, typed)
    env = chosen.env if chosen else adjust(make(task), typed)
    for passed in _checks(env, chosen if isinstance(chosen, TrainingSettings) else None):
        if progress:
            progress(passed)


def _checks(env: Env, training: TrainingSettings | None) -> Iterator[str]:
    expert = yield from rules.checks(env)
    brief = replace(env, task=replace(env.task, horizon=min(env.horizon, 2)))
    policy = Policy.create(np.random.default_rng(0), brief, training.net if training else NetSettings(name="mlp"))
    with TemporaryDirectory() as scratch, in_code_of(type(env.task)):
        render(policy, Path(scratch, "episode.png"))
        yield "The task draws."
        if env.dynamics.collides and not env.world.models.drawn:
            if env.world.is_robotarium:
                Program.check(env)  # with its own horizon
            export(policy, Path(scratch, EXPERIMENT), target=usual_target(env))
            yield "The task exports, and the script passes a dry run."
    if training:
        yield from learning.checks(training)
    for side in Side.all(rules.shortened(env)).values():  # last, so that no warning comes before a failure
        yield from hollow.checks(side, expert)
