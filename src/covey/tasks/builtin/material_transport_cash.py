from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, shapes, teams
from covey.tasks.builtin import fleet_task
from covey.tasks.builtin.fleet_task import FleetTask
from covey.tasks.builtin.material_transport import NEAR_RADIUS, STOCK_DEVIATION, STOCK_MEAN, depots, haul, trucks
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, TeamReward

STARTS = np.array([*((-1.4, y) for y in (-0.6, -0.3, 0, 0.3, 0.6)), (-1.1, -0.9)])
ZONE_EDGE = 1.0
LOAD_REWARD, DROP_REWARD, TIME_PENALTY = 0.025, 0.075, 0.1  # the rewards are for each unit of material

# Capacities and step lengths to draw from: the fast robots', then the slow ones'.
TRAINING = [[(4, 6, 8, 10, 12), (0.4, 0.45, 0.5, 0.55, 0.6)], [(14, 16, 18, 20, 22), (0.1, 0.15, 0.2, 0.25, 0.3)]]
UNSEEN = [[(2, 3, 13, 14), (0.35, 0.38, 0.65, 0.7)], [(12, 13, 24, 26), (0.08, 0.09, 0.33, 0.35)]]


class State(NamedTuple):
    stocks: Float[Array, " 2"]  # the near depot, then the far one
    seen_stocks: Float[Array, " 2"]  # before the last time step's loading
    loads: Float[Array, " robots"]  # not observed
    total: Float[Array, ""]


@dataclass(frozen=True, kw_only=True)
class MaterialTransportCash(FleetTask[State]):
    """Robots whose speeds and capacities change with each episode empty two depots."""

    name = "material-transport-cash"
    benchmark = Benchmark({"completion": 0.67}, {"robots": 12})
    ticks = 74
    wears = (1,)

    horizon: Horizon = 71

    def lineup(self) -> teams.Team:
        return teams.Kinds(TRAINING)

    def unseen(self) -> teams.Team:
        return teams.Kinds(UNSEEN)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        robot_key, stock_key = jax.random.split(key)
        drawn = jnp.floor(STOCK_MEAN + STOCK_DEVIATION * jax.random.normal(stock_key, (2,)))
        stocks = self.workload * jnp.maximum(drawn, 0)
        poses = self.lined_up(robot_key, STARTS if self.workload == 1 else fleet_task.STARTS)
        return poses, State(stocks, stocks, jnp.zeros(self.robots), stocks.sum())

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return now.capabilities[:, 1]

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], TeamReward]:
        (stocks, _, loads, total), x = now.state, now.positions[:, 0]
        at_depot = jnp.column_stack([jnp.linalg.norm(now.positions, axis=1) < NEAR_RADIUS, x > ZONE_EDGE])
        wanted = at_depot * (loads == 0)[:, None] * now.capabilities[:, :1]
        taken = jnp.clip(stocks - (wanted.cumsum(axis=0) - wanted), 0, wanted).sum(axis=1)  # lower indices first
        dropped = loads * (x < -ZONE_EDGE)
        state = State(jnp.maximum(stocks - wanted.sum(axis=0), 0), stocks, loads + taken - dropped, total)
        return now._replace(state=state), LOAD_REWARD * taken.sum() + DROP_REWARD * dropped.sum() - TIME_PENALTY

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return ~(now.state.stocks.any() | now.state.loads.any())

    ended = complete

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        stocks = fields.amounts(self.to_all(now.state.seen_stocks), 15)
        return fields.team_positions(now.positions, self.order) | {"stocks": stocks}

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"completion": 1 - (now.state.stocks.sum() + now.state.loads.sum()) / now.state.total}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        fast = teams.assign_kinds(2, self.robots) == 0
        return fleet_task.renumbered(haul(now.positions, now.state.stocks, now.state.loads > 0, fast))

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.asarray(np.array([shapes.RED, shapes.BLUE])[teams.assign_kinds(2, self.robots)])

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return [
            *depots(now.state.stocks, ZONE_EDGE),
            *trucks(now.positions, now.capabilities[:, 0], now.state.loads > 0, self.colours(now)),
        ]
