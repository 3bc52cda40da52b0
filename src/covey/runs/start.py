"""A new run that starts from trained weights."""

import os
from dataclasses import asdict
from os import PathLike

from covey.config.keys import Keys, dotted
from covey.config.registry import TaskSource, open_task
from covey.config.resolution import resolve
from covey.config.settings import Settings
from covey.config.validation import options
from covey.errors import CoveyError
from covey.nets.policy import Policy, check_transfer
from covey.runs import arrays, folder


def resolve_with_start(
    task: TaskSource | None, keys: Keys, trust: bool, start: Policy | str | PathLike | None = None
) -> tuple[Settings, Policy | None]:
    """The settings of a new run, and the policy that it starts from: `start`, or the one that `run.start` names."""
    cls = None if task is None else open_task(task)  # first, as a run of the very same file then needs no trust
    start, inherited = start or str(keys.get("run.start", "")), {}
    if isinstance(start, Policy):
        name = "a policy in Python"
    elif start:
        inherited["algo.name"] = folder.load_settings(folder.locate(start), trust).algo.name
        name, start = os.fspath(start), folder.load(start)
    elif task is None:
        raise CoveyError("Name a task to train, or a policy to start --from. `covey tasks` lists the tasks.")
    else:
        return resolve(task, None, keys), None

    env, cls = start.env, cls or type(start.env.task)
    inherited |= dotted({"net": asdict(start.settings)}) | {"world.actions": env.world.actions}
    if cls.name == env.task.name:
        known = {option: value for option, value in asdict(env.task).items() if option in options(cls)}
        inherited |= dotted({"task": known, "world": asdict(env.world)})
    settings = resolve(task or cls, None, inherited, keys, {"run.start": name})
    if arrays.fill(Policy.blank(settings.env, settings.net).network, arrays.named(start.network)) is None:
        raise CoveyError(
            f"The weights of {name} do not fit these settings. Keep its net settings and what a robot observes, "
            "which for all but a graph network includes the size of the team."
        )
    check_transfer(start.trained_in, start.settings, settings.env)
    return settings, start
