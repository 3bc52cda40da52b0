"""A new run that takes something from other runs: its first weights, or the actors of its fixed sides."""

import os
from collections.abc import Container, Hashable, Mapping
from dataclasses import asdict, replace
from functools import cache, lru_cache
from os import PathLike

from covey.actors.match import Sides, actors_by_side
from covey.actors.scripted import Idle, name_of
from covey.algorithms import Algorithm
from covey.config.conformance import conform_actor
from covey.config.keys import Keys, by_side, dotted
from covey.config.migrations import as_written
from covey.config.overrides import listed
from covey.config.registry import ACTOR, NETWORK, TASK, Registry, Source, is_file
from covey.config.resolution import resolve
from covey.config.settings import Settings, defaults
from covey.config.validation import values_of
from covey.env import Env
from covey.errors import CoveyError
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy, check_transfer
from covey.nets.transfer import transfer_weights
from covey.runs import folder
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


class Resolver:
    """Resolves new runs. A sweep names the same few runs many times, so each is opened, and each match traced, once."""

    def __init__(self, registry: Registry, trust: bool) -> None:
        self.registry, self.trust = registry, trust
        self._actor, self._stored = cache(self._actor), cache(self._stored)
        self._matches: set[Hashable] = set()

    def resolve(
        self, task: Source | None, keys: Keys, start: Start = None, sides: SideSources | None = None
    ) -> tuple[Settings, Policy | Sides | None]:
        """The settings of a new run, and the policy that it starts from: `start`, or the one that `run.start` names."""
        # The task comes first, because a run of the same file then needs no trust.
        cls = None if task is None else self.registry.open(TASK, task)
        fixed = side_actors(self.registry, sides or {}, self.trust)
        if sides:
            names = {x: os.fspath(y) if isinstance(y, str | PathLike) else name_of(y) for x, y in sides.items()}
            keys = {**keys, "run.sides": [f"{side}={name}" for side, name in names.items()]}
        if start := start or str(keys.get("run.start", "")):
            settings, first = self._from(start, task, cls, keys)
        elif task is None:
            raise CoveyError("Name a task to train, or a policy to start --from. `covey tasks` lists the tasks.")
        else:
            settings, first = resolve(self.registry, task, None, keys), None
        fixed = fixed or {side: self._actor(name) for side, name in by_side(settings.run.sides).items()}
        settings = replace(settings, fixed=Sides(**fixed).actors)
        match = (settings.env, settings.scripted, *settings.fixed.items())
        if match not in self._matches:
            conform_run(settings)
            self._matches.add(match)
        return settings, first

    def first_weights(self, settings: Settings) -> Policy | Sides | None:
        """Those that `run.start` names."""
        return _first_weights(settings, self._stored(settings.run.start)[0]) if settings.run.start else None

    def _actor(self, name: str) -> Played:
        return folder.actor_named(self.registry, name, self.trust)

    def _stored(self, name: str) -> tuple[Played, Algorithm, Keys]:
        settings = folder.load_settings(self.registry, path := folder.locate(self.registry, name), self.trust)
        return folder.policy_in(path, settings), settings.algo, folder.recorded(path, "defaults")

    def _from(
        self, start: Played | str | PathLike, task: Source | None, cls: type | None, keys: Keys
    ) -> tuple[Settings, Policy | Sides | None]:
        name, inherited, classes, before = "a policy in Python", {}, [], {}
        if isinstance(start, str | PathLike):
            start, algo, before = self._stored(name := os.fspath(start))
            inherited["algo.name"] = algo.name
            classes += [type(algo)] * ("algo.name" not in keys)
        policy = next(iter(_policies(start, by_side(map(str, listed(keys.get("run.sides", []))))).values()))
        env, network = policy.env, policy.settings.user_network
        cls = cls or as_written(type(env.task))
        if network and (NETWORK, network.user_class.name) not in self.registry.known:
            classes.append(network.user_class)
        inherited |= dotted({"net": values_of(policy.settings)}) | {"world.actions": env.world.actions}
        if not policy.settings.squashed:
            del inherited["net.squashed"]  # the algorithm decides, as MASAC cannot learn with a clipped Gaussian
        if cls.name == env.task.name:
            # A default that has been edited since is what the user gives now, so it wins.
            before, now = before or defaults(type(env.task)), defaults(cls)
            edited = {key for key, value in before.items() if key not in now or now[key] != value}
            inherited |= dotted({"task": asdict(env.task), "world": asdict(env.world)})
            inherited = {key: value for key, value in inherited.items() if key not in edited}
        settings = resolve(self.registry.including(*classes), task or cls, None, inherited, keys, {"run.start": name})
        return settings, None if settings.scripted else _first_weights(settings, start)


def conform_run(settings: Settings) -> None:
    if settings.fixed or settings.scripted:
        conform_actor(settings.played_by((settings.scripted or Idle)()))


def _first_weights(settings: Settings, start: Played) -> Policy | Sides:
    """The policies of `start` that go on learning, as the new run reads its observations."""
    name, given, first = settings.run.start, _policies(start, by_side(settings.run.sides)), {}
    for side, env in settings.learning_envs(settings.env).items():
        if side not in given:
            whom = f"the side {side}. Give that side a fixed actor with --side" if side else "a task without sides"
            raise CoveyError(f"{name} has no weights for {whom}.")
        if (first_policy := _carried(given[side], env, settings.net)) is None:
            raise CoveyError(
                f"The weights of {name} do not fit these settings. Keep its net settings and what a robot observes, "
                "which for all but a graph network includes the size of the team."
            )
        first[side] = first_policy
    return Sides(**first) if settings.env.sides else first[""]


@lru_cache(maxsize=64)  # for the seeds of a sweep
def _carried(policy: Policy, env: Env, net: NetSettings) -> Policy | None:
    if (network := transfer_weights(policy, blank := Policy.blank(env, net))) is None:
        return None
    check_transfer(policy.trained_in, policy.settings, env)
    return replace(blank, network=network)


def _policies(start: Played, fixed: Container[str]) -> dict[str, Policy]:
    policies = {side: x for side, x in actors_by_side(start).items() if isinstance(x, Policy) and side not in fixed}
    if not policies:
        raise CoveyError(f"The actor {name_of(start)} is scripted, so it has no weights to start from.")
    return policies
