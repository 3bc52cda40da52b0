"""Resolving the arguments that name an actor, once for every job."""

from dataclasses import replace
from os import PathLike
from typing import Any

import jax

from covey.actors.actor import Actor
from covey.actors.match import Sides, actors_of
from covey.actors.scripted import TRAINED, Expert, Scripted, name_of
from covey.api.process import REGISTRY, load, make, on_every_core
from covey.config.conformance import conform_actor
from covey.config.keys import Keys
from covey.config.registry import ACTOR
from covey.config.settings import adjust
from covey.errors import CoveyError
from covey.nets.policy import Policy
from covey.runs.folder import names_a_task
from covey.runs.start import ActorLike, SidesLike, side_actors

ScriptedLike = Scripted | str | PathLike | None  # the result of `covey.actor`, a built-in actor's name or a file


@on_every_core
def resolve_actor(
    policy: ActorLike,
    settings: Keys | None = None,
    expert: bool = False,
    actor: ScriptedLike = None,
    trust: bool = False,
    sides: SidesLike | None = None,
    sample: bool = False,
) -> Actor:
    """The one actor that a job's arguments name, in the environment of `policy` as changed by `settings`.

    `actor` or `expert` replaces the whole of `policy`, and `sides` then replaces the actors of some sides.
    """
    if expert and actor is not None:
        raise CoveyError("--expert is the same as --actor expert. Give only one actor.")
    scripted, chosen = scripted_class(Expert.name if expert else actor), None
    if not isinstance(policy, str | PathLike):
        env = (chosen := _require_actor(policy)).side.env
    elif (scripted or sides) and names_a_task(REGISTRY, policy):
        env = make(policy)
    else:
        env = (chosen := load(policy, trust=trust)).side.env
    if chosen and chosen.side.name and not (scripted or sides):
        raise CoveyError(f"The side {chosen.side.name} cannot play alone. Give every side an actor, with covey.Sides.")
    chosen = scripted() if scripted else chosen
    if sides:
        kept = chosen.actors if isinstance(chosen, Sides) else {side: chosen for side in env.sides if chosen}
        chosen = Sides(**kept | side_actors(REGISTRY, sides, trust))
    assert chosen is not None
    chosen = _sampling(chosen) if sample else chosen
    return conform_actor(chosen.on(adjust(env, settings) if settings else env))


def _sampling(match: Actor) -> Actor:
    """The match, in which each trained policy draws its actions."""

    def is_policy(node: object) -> bool:
        return isinstance(node, Policy)

    if not any(map(is_policy, actors_of(match).values())):
        raise CoveyError(f"Only a trained policy has a distribution to sample, and {name_of(match)} is scripted.")
    return jax.tree.map(lambda policy: replace(policy, sampling=True), match, is_leaf=is_policy)


def scripted_class(actor: ScriptedLike) -> type[Scripted] | None:
    if actor in (None, TRAINED):
        return None
    if isinstance(actor, str | PathLike | type):
        return REGISTRY.open(ACTOR, actor)
    if not isinstance(_require_actor(actor), Scripted):
        raise CoveyError("`actor` takes a scripted actor. Give a trained policy or a match as `policy`.")
    return type(actor)


def _require_actor(given: Any) -> Any:
    if not hasattr(given, "select_action"):
        function = callable(given) and not isinstance(given, type)
        hint = " Make the function an actor first, with covey.actor(function)." if function else ""
        raise CoveyError(f"Give a policy, an actor, a run or the name of a task, not {given!r:.80}.{hint}")
    return given
