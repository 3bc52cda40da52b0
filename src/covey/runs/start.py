"""A new run that takes something from other runs: its first weights, or the actors of its fixed sides."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike

from covey.config.conformance import conform_actor
from covey.config.keys import Keys, by_side, dotted
from covey.config.overrides import listed
from covey.config.registry import ACTOR, NETWORK, TASK, Registry, Source, is_file
from covey.config.resolution import resolve
from covey.config.settings import Settings
from covey.config.validation import options, values_of
from covey.env.scripted import Idle, Scripted, name_of
from covey.env.sides import Sides, actors_by_side
from covey.errors import CoveyError
from covey.nets.policy import Policy, check_transfer
from covey.runs import arrays, folder
from covey.runs.folder import Played

Start = Played | str | PathLike | None
SideSources = Mapping[str, Played | str | PathLike]  # an actor, a run, a built-in actor's name or a Python file


def side_actors(registry: Registry, sources: SideSources, trust: bool) -> dict[str, Played]:
    """The actors that the user has named. Naming a file is asking to run it."""

    def opened(source: Played | str | PathLike) -> Played:
        if is_file(source):
            return registry.open(ACTOR, source)()
        return folder.actor_named(registry, source, trust) if isinstance(source, str | PathLike) else source

    return {side: opened(source) for side, source in sources.items()}


def resolve_with_start(
    registry: Registry,
    task: Source | None,
    keys: Keys,
    trust: bool,
    start: Start = None,
    sides: SideSources | None = None,
) -> tuple[Settings, Policy | Sides | None]:
    """The settings of a new run, and the policy that it starts from: `start`, or the one that `run.start` names."""
    cls = None if task is None else registry.open(TASK, task)  # first, as a run of the same file then needs no trust
    fixed = side_actors(registry, sides or {}, trust)
    if sides:
        names = {x: os.fspath(y) if isinstance(y, str | PathLike) else name_of(y) for x, y in sides.items()}
        keys = {**keys, "run.sides": [f"{side}={name}" for side, name in names.items()]}
    settings, first = _resolve(registry, task, cls, keys, trust, start or str(keys.get("run.start", "")))
    if fixed:
        settings = replace(settings, fixed=Sides(**fixed).actors)
    else:
        settings = folder.with_fixed_sides(registry, settings, None, trust)
    if settings.fixed or settings.scripted:
        conform_actor(settings.played_by((settings.scripted or Idle)()))
    return settings, first


def _resolve(
    registry: Registry, task: Source | None, cls: type | None, keys: Keys, trust: bool, start: Start
) -> tuple[Settings, Policy | Sides | None]:
    inherited, classes = {}, []
    if isinstance(start, Policy | Scripted | Sides):
        name = "a policy in Python"
    elif start:
        name, path = os.fspath(start), folder.locate(registry, start)
        stored = folder.load_settings(registry, path, trust)
        start, inherited["algo.name"] = folder.policy_in(path, stored), stored.algo.name
        classes += [type(stored.algo)] * ("algo.name" not in keys)
    elif task is None:
        raise CoveyError("Name a task to train, or a policy to start --from. `covey tasks` lists the tasks.")
    else:
        return resolve(registry, task, None, keys), None

    fixed = by_side(map(str, listed(keys.get("run.sides", []))))
    policies = {side: x for side, x in actors_by_side(start).items() if isinstance(x, Policy) and side not in fixed}
    if not policies:
        raise CoveyError(f"The actor {name_of(start)} is scripted, so it has no weights to start from.")
    policy = next(iter(policies.values()))
    env, cls, network = policy.env, cls or type(policy.env.task), policy.settings.user_network
    if network and (NETWORK, network.user_class.name) not in registry.known:
        classes.append(network.user_class)
    inherited |= dotted({"net": values_of(policy.settings)}) | {"world.actions": env.world.actions}
    if not policy.settings.squashed:
        del inherited["net.squashed"]  # the algorithm decides, as MASAC cannot learn with a clipped Gaussian
    if cls.name == env.task.name:
        known = {option: value for option, value in asdict(env.task).items() if option in options(cls)}
        inherited |= dotted({"task": known, "world": asdict(env.world)})
    settings = resolve(registry.including(*classes), task or cls, None, inherited, keys, {"run.start": name})
    if settings.scripted:
        return settings, None
    for side, env in settings.learning_envs(settings.env).items():
        if side not in policies:
            whom = f"the side {side}. Give that side a fixed actor with --side" if side else "a task without sides"
            raise CoveyError(f"{name} has no weights for {whom}.")
        if arrays.fill(Policy.blank(env, settings.net).network, arrays.named(policies[side].network)) is None:
            raise CoveyError(
                f"The weights of {name} do not fit these settings. Keep its net settings and what a robot observes, "
                "which for all but a graph network includes the size of the team."
            )
        check_transfer(policies[side].trained_in, policies[side].settings, env)
    return settings, Sides(**policies) if settings.env.sides else policy
