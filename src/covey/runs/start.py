"""A new run that takes something from other runs: its first weights, or the actors of its fixed sides."""

import os
from collections.abc import Container, Hashable, Mapping
from dataclasses import asdict, replace
from functools import cache, lru_cache
from os import PathLike

from covey.actors.actor import Actor
from covey.actors.match import Sides, actors_of, match_of
from covey.actors.scripted import Idle, name_of
from covey.config.conformance import conform_actor
from covey.config.keys import Keys, by_side, dotted
from covey.config.migrations import as_written
from covey.config.overrides import listed
from covey.config.registry import ACTOR, ALGORITHM, NETWORK, TASK, ClassLike, Registry, is_file
from covey.config.resolution import resolve
from covey.config.settings import ScriptedSettings, Settings, TrainingSettings, defaults, inherited_world
from covey.config.validation import values_of
from covey.env import Env
from covey.errors import CoveyError
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy, check_transfer
from covey.nets.transfer import transfer_weights
from covey.runs import folder

ActorLike = Actor | str | PathLike  # an actor, a run, or the name of a task for its shipped policy
SidesLike = Mapping[str, ActorLike]  # here it may also be a built-in actor's name or a Python file


def side_actors(registry: Registry, sources: SidesLike, trust: bool) -> dict[str, Actor]:
    """The actors that the user has named. Naming a file is asking to run it."""

    def opened(source: ActorLike) -> Actor:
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
        self, task: ClassLike | None, keys: Keys, start: ActorLike | None = None, sides: SidesLike | None = None
    ) -> tuple[Settings, Actor | None]:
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
        match = (settings.env, settings.run.actor, *settings.fixed.items())
        if match not in self._matches:
            conform_run(settings)
            self._matches.add(match)
        return settings, first

    def first_weights(self, settings: Settings) -> Actor | None:
        """Those that `run.start` names."""
        return _first_weights(settings, self._stored(settings.run.start)[0]) if settings.run.start else None

    def _actor(self, name: str) -> Actor:
        return folder.actor_named(self.registry, name, self.trust)

    def _stored(self, name: str) -> tuple[Actor, Settings, Keys]:
        settings = folder.load_settings(self.registry, path := folder.locate(self.registry, name), self.trust)
        return folder.actor_in(path, settings), settings, folder.recorded(path, "defaults")

    def _from(
        self, start: ActorLike, task: ClassLike | None, cls: type | None, keys: Keys
    ) -> tuple[Settings, Actor | None]:
        name, inherited, classes, before = "a policy in Python", {}, [], {}
        if isinstance(start, str | PathLike):
            start, stored, before = self._stored(name := os.fspath(start))
            inherited |= {key: x for key, x in stored.as_keys().items() if key == "algo.name"}
            if "algo.name" not in keys and ALGORITHM in stored.classes():
                classes.append(stored.classes()[ALGORITHM])
        fixed = by_side(map(str, listed(keys.get("run.sides", []))))
        policy, *_ = _policies(start, fixed).values()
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
            inherited |= dotted({"task": asdict(env.task), "world": inherited_world(env)})
            inherited = {key: value for key, value in inherited.items() if key not in edited}
        settings = resolve(self.registry.including(*classes), task or cls, None, inherited, keys, {"run.start": name})
        return settings, _first_weights(settings, start)


def conform_run(settings: Settings) -> None:
    """Trace the run's scripted actors, so that a mistake in one is reported before anything is written."""
    if isinstance(settings, ScriptedSettings):
        conform_actor(settings.match())
    elif settings.fixed:
        conform_actor(settings.played_by(Idle()))


def _first_weights(settings: Settings, start: Actor) -> Actor | None:
    """The policies of `start` that go on learning, fitted to the new run's observations."""
    if not isinstance(settings, TrainingSettings):
        return None
    name, given, first = settings.run.start, _policies(start, by_side(settings.run.sides)), {}
    for side, own in settings.own_sides().items():
        if side not in given:
            whom = f"the side {side}. Give that side a fixed actor with --side" if side else "a task without sides"
            raise CoveyError(f"{name} has no weights for {whom}.")
        if (first_policy := _carried(given[side], own.view, settings.net)) is None:
            raise CoveyError(
                f"The weights of {name} do not fit these settings. Keep its net settings and what a robot observes, "
                "which for all but a graph network includes the size of the team."
            )
        first[side] = first_policy
    return match_of(first)


@lru_cache(maxsize=64)  # for the seeds of a sweep
def _carried(policy: Policy, env: Env, net: NetSettings) -> Policy | None:
    if (network := transfer_weights(policy, blank := Policy.blank(env, net))) is None:
        return None
    check_transfer(policy.trained_in, policy.settings, env)
    return replace(blank, network=network)


def _policies(start: Actor, fixed: Container[str]) -> dict[str, Policy]:
    policies = {side: x for side, x in actors_of(start).items() if isinstance(x, Policy) and side not in fixed}
    if not policies:
        raise CoveyError(f"The actor {name_of(start)} is scripted, so it has no weights to start from.")
    return policies
