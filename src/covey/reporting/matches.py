"""The table of matches among a report's runs, for a task with sides."""

from collections.abc import Sequence
from dataclasses import replace

from covey.actors.actor import Actor
from covey.actors.match import Sides
from covey.actors.scripted import Expert, Random, Scripted
from covey.config.conformance import conform_actor
from covey.config.registry import Registry
from covey.config.settings import Settings
from covey.env import Env
from covey.errors import CoveyError
from covey.evaluation.matches import Matches, Player, round_robin
from covey.reporting.comparison import Cell, by_problem
from covey.runs import folder
from covey.tasks.task import has_expert

EARLIEST = "1"  # the first entry of self-play's pool


def play_matches(registry: Registry, cells: Sequence[Cell], trust: bool) -> dict[str, Matches]:
    """A table for each problem that has sides, since the policies of one may not fit another."""
    tables = {}
    for problem, own in by_problem([cell for cell in cells if cell.settings.env.sides]).items():
        env = Env(own[0].task, replace(own[0].settings.world, kernel="auto"))
        episodes = min(cell.settings.run.eval_episodes for cell in own)
        tables[problem] = round_robin(env, _players(registry, env, own, trust), episodes)
    return tables


def _players(registry: Registry, env: Env, cells: Sequence[Cell], trust: bool) -> dict[str, Player]:
    players: dict[str, Player] = {}
    for cell in (cell for cell in cells if not cell.scripted):
        players[cell.label] = [_sides(run.settings, folder.actor_in(run.path, run.settings)) for run in cell.results]
        early = {run.path / folder.POOL / EARLIEST: run.settings for run in cell.results}
        if all(map(folder.is_run, early)):
            players[f"{cell.label}, early"] = [_sides(y, folder.load(registry, x, trust)) for x, y in early.items()]
    scripted = [cell.scripted for cell in cells if cell.scripted]
    baselines = [Expert, Random] if has_expert(env.task) else [Random]
    for cls in dict.fromkeys([*scripted, *baselines]):
        players.setdefault(cls.name, [{side: cls() for side in env.sides if _can_play(env, side, cls())}])
    return players


def _sides(settings: Settings, actor: folder.StoredActor) -> dict[str, Actor]:
    """A run's actor for each side that it trained.

    A column of the table plays all sides but the first. If the run trained one of those, its fixed actors for the rest
    of them are included.
    """
    learnt, (_, *others) = Sides(**dict.fromkeys(settings.own_sides(), actor)).actors, settings.env.sides
    partners = {side: x for side, x in settings.fixed.items() if side in others}
    return learnt | partners if set(others) & set(learnt) else learnt


def _can_play(env: Env, side: str, actor: Scripted) -> bool:
    """A user's controller may be written for other robots, or give actions of another kind than a policy's."""
    try:
        conform_actor(Sides(**dict.fromkeys(env.sides, Random()) | {side: actor}).on(env))
    except CoveyError:
        return False
    return True
