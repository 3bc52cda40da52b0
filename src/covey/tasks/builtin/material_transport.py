from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.builtin.floor import ARENA
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Horizon, Moment, Task, TeamReward

STARTS = lattices.lattice((-0.3125, -0.75), 0.3, columns=3, rows=5)
STOCK_MEAN, STOCK_DEVIATION = np.array([75.0, 15.0]), np.array([10.0, 4.0])  # the near depot, then the far one
NEAR_RADIUS, ZONE_EDGE = 0.35, 1.1
LOAD_REWARD, DROP_REWARD, TIME_PENALTY = 0.25, 0.75, 0.1


class State(NamedTuple):
    stocks: Float[Array, " 2"]
    loaded: Bool[Array, " robots"]  # not observed


@dataclass(frozen=True, kw_only=True)
class MaterialTransport(Task[State]):
    """Fast small robots and slow large ones empty a near depot and a far one."""

    name = "material-transport"
    headline = "material_left"
    arenas = "robotarium"
    benchmark = Benchmark({"material_left": 4.2, "return": 4.6}, idle_score=float(STOCK_MEAN.sum()))
    ticks = 60
    wears = (0,)

    robots: Annotated[int, Interval(ge=1, le=len(STARTS))] = 4
    horizon: Horizon = 71
    visibility: teams.Visibility = "full"

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet([(0.45, 5), (0.15, 15)])  # step length, capacity

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        robot_key, stock_key = jax.random.split(key)
        stocks = jnp.maximum(STOCK_MEAN + STOCK_DEVIATION * jax.random.normal(stock_key, (2,)), 0)
        return lattices.scatter(robot_key, STARTS, self.robots), State(stocks, jnp.zeros(self.robots, bool))

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return now.capabilities[:, 0]

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], TeamReward]:
        (stocks, loaded), x = now.state, now.positions[:, 0]
        at_depot = jnp.column_stack([jnp.linalg.norm(now.positions, axis=1) < NEAR_RADIUS, x > ZONE_EDGE])
        loads, drops = at_depot & ~loaded[:, None] & (stocks > 0), loaded & (x < -ZONE_EDGE)
        reward = LOAD_REWARD * loads.sum() + DROP_REWARD * drops.sum() - TIME_PENALTY * ~self.complete(now)
        stocks = jnp.maximum(stocks - (loads * now.capabilities[:, 1:]).sum(axis=0), 0)
        return now._replace(state=State(stocks, loaded ^ (loads.any(axis=1) | drops))), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return fields.team_poses(now.poses) | {"stocks": fields.numbers(self.to_all(now.state.stocks), 0, (75, 15))}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return ~(now.state.stocks.any() | now.state.loaded.any())

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"material_left": now.state.stocks.sum()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        return haul(now.positions, *now.state, fast=now.capabilities[:, 0] > 0.3)

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.where(now.capabilities[:, 1:] < 10, shapes.RED, shapes.BLUE)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return [
            *depots(now.state.stocks, ZONE_EDGE),
            *trucks(now.positions, now.capabilities[:, 1], now.state.loaded, self.colours(now)),
        ]


def haul(
    positions: steering.Positions, stocks: Float[Array, " 2"], loaded: Bool[Array, " robots"], fast: ArrayLike
) -> Int[Array, " robots"]:
    """The expert's moves, in both material transport tasks."""
    (near, far), lanes = stocks > 0, np.linspace(-0.6, 0.6, len(positions))
    goes_far = far & (~near | fast)  # only the fast robots, until the near depot is empty
    x = jnp.where(loaded | ~(near | far), -1.4, jnp.where(goes_far, 1.4, 0))
    y = jnp.where(x == 0, 0, jnp.where(near | far | loaded, positions[:, 1], lanes))
    return steering.towards(positions, jnp.column_stack([x, y]))


def depots(stocks: Float[Array, " 2"], edge: float) -> list[shapes.Shapes]:
    x, size = (ARENA[0] + edge) / 2, np.array([ARENA[0] - edge, 2 * ARENA[1]])
    return [
        shapes.boxes(np.array([(-x, 0), (x, 0)]), size, np.array([shapes.PURPLE, shapes.ORANGE]), opacity=0.22),
        shapes.discs(np.zeros(2), NEAR_RADIUS, shapes.ORANGE, opacity=0.22),
        shapes.labels(np.array([-x, 0.9]), ["drop off"], height=0.1),
        shapes.numerals(np.array([(0, 0), (x, 0)]), jnp.ceil(stocks), digits=3, height=0.14),
    ]


def trucks(
    positions: steering.Positions,
    capacities: Float[Array, " robots"],
    loaded: Bool[Array, " robots"],
    colours: Float[Array, "robots 3"],
) -> list[shapes.Shapes]:
    radius = 0.08 + 0.004 * capacities
    return [
        shapes.discs(positions, radius, shapes.INK, opacity=0.45 * loaded),
        shapes.rings(positions, radius, colours),
    ]
