"""What a run depends on that its settings only name: code, data, opponents and first weights, each by a checksum."""

from collections.abc import Iterator
from pathlib import Path

from covey.actors.actor import Actor
from covey.config import world_files
from covey.config.classes import data_of, is_users
from covey.config.code import code_of
from covey.config.data_files import Checksums
from covey.config.settings import Settings
from covey.env.side import prefixed
from covey.nets.policy import Policy
from covey.runs import arrays, damage, folder
from covey.runs.arrays import Arrays

STOPPED = "run.stopped"  # a key that only a run that was stopped early has, so that it never passes for a whole one


def of_new(settings: Settings, start: Actor | None = None) -> Checksums:
    """A new run's checksums, each under a key that begins with a section. Its data is known only once its code runs."""
    return _checksums(settings, folder.weights_of(start))


def of_stored(path: Path, settings: Settings) -> Checksums:
    """A stored run's checksums. They are computed from the folder's files, so a run of any format has them."""
    start = folder.read_weights(path / folder.START) if (path / folder.START).exists() else {}
    return _checksums(settings, start) | ({STOPPED: "early"} if folder.stopped_early(path) else {})


def data(settings: Settings) -> Checksums:
    """The data files that the run's code has read in this process."""
    classes = [*settings.classes().values(), *(x for actor in settings.fixed.values() for x in _classes(actor))]
    return dict(sorted(entry for cls in classes for entry in data_of(cls).items()))


def _checksums(settings: Settings, start: Arrays) -> Checksums:
    found = {f"{kind.key.partition('.')[0]}.file": code.checksum for kind, code in settings.sources().items()}
    found |= {f"run.sides.{side}": _of_actor(actor) for side, actor in settings.fixed.items()}
    found |= {"world.files": world_files.checksum(settings.world.files)} if settings.world.files else {}
    learners = tuple(prefixed(side, ".") for side in settings.own_sides())
    if start := {name: array for name, array in start.items() if name.startswith(learners)}:
        found["run.start.weights"] = damage.checksum(arrays.encode(start))
    return found


def _of_actor(actor: Actor) -> str:
    code = [code.checksum if (code := code_of(cls)) else cls.name for cls in _classes(actor)]
    weights = arrays.encode(arrays.named(actor.network)) if isinstance(actor, Policy) else b""
    return damage.checksum(repr(code).encode() + weights)


def _classes(actor: Actor) -> Iterator:
    """The user's classes that decide how it acts."""
    network = actor.settings.user_network if isinstance(actor, Policy) else None
    return filter(is_users, [network.user_class if network else type(actor)])
