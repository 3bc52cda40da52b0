"""Every player of a task's first side against every player of its other sides."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice, product

import numpy as np

from covey.actors.actor import Actor
from covey.actors.match import Sides
from covey.env import Env
from covey.evaluation.scoring import score
from covey.evaluation.statistics import Estimate

Player = Sequence[Mapping[str, Actor]]  # for each seed, the actor of every side that it can play
Matches = dict[tuple[str, str], dict[str, Estimate]]  # the metrics, by the names of the row's and the column's player


def round_robin(env: Env, players: Mapping[str, Player], episodes: int) -> Matches:
    """Seeds are paired in order, and the player with fewer begins again. All matches play the same episodes."""
    first, *others = env.sides
    rows = [name for name, seeds in players.items() if first in seeds[0]]
    columns = [name for name, seeds in players.items() if set(others) <= set(seeds[0])]
    matches = {}
    for row, column in product(rows, columns):
        count = max(len(players[row]), len(players[column]))
        pairs = islice(zip(cycle(players[row]), cycle(players[column])), count)
        sides = [Sides(**{first: ours[first]}, **{side: theirs[side] for side in others}) for ours, theirs in pairs]
        played = [score(match.on(env), episodes, seed=0).metrics for match in sides]
        matches[row, column] = {name: Estimate.over_seeds(np.array([x[name] for x in played])) for name in played[0]}
    return matches
