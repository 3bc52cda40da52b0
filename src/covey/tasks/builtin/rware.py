from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, shapes, steering
from covey.tasks.builtin.floor import ARENA
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.task import Actions, Horizon, Moment, Reward, Task

CELLS = np.array([(x, y) for y in (0.25, -0.25) for x in (-1.1, -0.25, 0.6)])
SHELVES = np.arange(len(CELLS))
NONE = -1
REQUESTS = 3
CELL_SIDE, REACH, ZONE_EDGE = 0.25, 0.2, 1.1


class State(NamedTuple):
    carried: Int[Array, " robots"]
    stored: Int[Array, " cells"]
    requests: Int[Array, " requests"]
    deliveries: Int[Array, ""]
    deferred: Int[Array, " requests"] | None = None  # the shelf that each empty slot is waiting for
    origins: Float[Array, "robots 2"] | None = None  # the positions before the last move, for a shaped reward


def first_robot(trying: Bool[Array, "robots cells"]) -> Bool[Array, "robots cells"]:
    """Of the robots that are trying each cell, keep the one with the lowest index."""
    return trying & (trying.cumsum(axis=0) == 1)


def among(shelves: Int[Array, " some"], others: Int[Array, " others"]) -> Bool[Array, " some"]:
    return (shelves != NONE) & (shelves[:, None] == others).any(axis=1)


def refill(key: PRNGKeyArray, requests: Int[Array, " requests"]) -> Int[Array, " requests"]:
    """Fill the empty slots, without repeats. A shelf that was just delivered may come up again."""
    uniform = jnp.where(among(jnp.asarray(SHELVES), requests), -1, jax.random.uniform(key, SHELVES.shape))
    place = (uniform[:, None] < uniform).sum(axis=1) + jnp.tril(uniform[:, None] == uniform, -1).sum(axis=1)
    turn = (requests == NONE).cumsum() - 1
    return jnp.where(requests == NONE, ((turn[:, None] == place) * SHELVES).sum(axis=1), requests)


def avoid_shelves(now: Moment[State], wanted: steering.Positions, way_out: bool = False) -> steering.Positions:
    """Stop a loaded robot whose path leads under a stored shelf. With `way_out`, one that is under may drive out."""
    x, y = now.positions.T[..., None] + (wanted - now.positions).T[..., None] * np.linspace(0, 1, 5)
    apart = jnp.maximum(abs(x[..., None] - CELLS[:, 0]), abs(y[..., None] - CELLS[:, 1]))
    under = apart < (jnp.minimum(apart[:, :1], CELL_SIDE / 2) if way_out else CELL_SIDE / 2)
    blocked = (now.state.carried != NONE) & (under & (now.state.stored != NONE)).any(axis=(1, 2))
    return jnp.where(blocked[:, None], now.positions, wanted)


@dataclass(frozen=True, kw_only=True)
class Rware(Task[State]):
    """Robots fetch the shelves that are asked for, and put them back."""

    name = "rware"
    headline = "deliveries"
    arenas = "robotarium"
    benchmark = Benchmark({"deliveries": 5.9, "return": 5.9})
    physics = Physics(limit_targets=avoid_shelves)
    ticks = 60

    robots: Annotated[int, Interval(ge=1, le=len(CELLS))] = 3
    horizon: Horizon = 101
    pickup: Literal["published", "corrected"] = "published"
    """With `published`, cell j yields shelf j wherever that shelf is. With `corrected`, it yields what it holds."""
    requestable: Literal["any", "stored"] = "any"
    """With `stored`, a new request for a carried shelf waits until that shelf is put back."""
    storage: Literal["anywhere", "home"] = "anywhere"
    """With `home`, a shelf can be lowered only into its own cell."""

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        poses = jnp.array([(x, -0.75, np.pi / 2) for x in np.linspace(-1.1, 1.1, self.robots)])
        empty = jnp.full(self.robots, NONE, int)
        slots = jnp.full(REQUESTS, NONE, int)
        deferred = slots if self.requestable == "stored" else None
        return poses, State(empty, jnp.asarray(SHELVES), refill(key, slots), jnp.int32(0), deferred)

    def _vacancies(self, state: State) -> Bool[Array, "robots cells"]:
        """The cells into which each robot could lower its shelf."""
        fits = state.carried[:, None] == SHELVES if self.storage == "home" else state.carried[:, None] != NONE
        return fits & (state.stored == NONE)

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], Reward]:
        carried, stored, requests, deliveries, deferred, _ = now.state
        waiting = self.staying(actions)[:, None] & (steering.gaps(now.positions, CELLS) < REACH)
        lifted = jnp.where(first_robot(waiting & (carried == NONE)[:, None]), self._yields(stored), NONE).max(axis=1)
        lowers = first_robot(waiting & self._vacancies(now.state))
        lowered = jnp.where(lowers, carried[:, None], NONE).max(axis=0)
        met = among(requests, jnp.where(now.positions[:, 0] > ZONE_EDGE, carried, NONE))
        carried = jnp.where(among(carried, lowered), NONE, jnp.maximum(carried, lifted))
        drawn = refill(key, jnp.where(met, NONE, requests if deferred is None else jnp.maximum(requests, deferred)))
        if deferred is not None:  # a request waits for its shelf, since drawing another would reward hoarding
            waits = (met | (deferred != NONE)) & among(drawn, carried)
            drawn, deferred = jnp.where(waits, NONE, drawn), jnp.where(waits, drawn, NONE)
        state = now.state._replace(
            carried=carried,
            stored=jnp.where(among(stored, lifted), NONE, jnp.maximum(stored, lowered)),
            requests=drawn,
            deliveries=deliveries + met.sum(dtype=jnp.int32),
            deferred=deferred,
        )
        return now._replace(state=state), met.sum().astype(float)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        last = len(SHELVES) - 1
        seen = fields.team_poses(now.poses) | {"carried": fields.categories(now.state.carried, NONE, last)}
        for number, cell in enumerate(CELLS):
            seen[f"cell{number}"] = fields.points(self.to_all(cell))
            seen[f"stored{number}"] = fields.categories(self.to_all(now.state.stored[number]), NONE, last)
        return seen | {"requests": fields.members(self.to_all(now.state.requests), 0, last)}

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"deliveries": now.state.deliveries}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Robots fetch a shelf and wait in the zone for it to be requested again. If none is, the last robot swaps."""
        (carried, stored, requests, *_), (x, y) = now.state, now.positions.T
        yields, empty = self._yields(stored), carried == NONE
        runner = np.arange(self.robots) == self.robots - 1
        swaps = runner & ~(among(carried, requests) & (runner | (x > ZONE_EDGE))).any()
        wanted = jnp.where(empty[:, None], among(yields, requests) & ~among(yields, carried), stored == NONE)
        cell = steering.nearest(now.positions, CELLS, wanted)
        parking = jnp.column_stack([jnp.full(self.robots, 1.3), jnp.where(runner, y, 0.75 * jnp.sign(y))])
        target = jnp.where((empty | swaps)[:, None], cell, parking)
        # A loaded robot goes round the outside of the rows: between them, it would drift under a shelf and stick.
        detours = ~empty & (abs(target[:, 0] - x) > 0.2) & (jnp.minimum(x, target[:, 0]) < 0.3)
        aisle = jnp.column_stack([jnp.where(abs(y) < 0.45, x, target[:, 0]), 0.6 * jnp.sign(y)])
        move = steering.towards(now.positions, jnp.where(detours[:, None], aisle, target), within=0.1)
        return jnp.where((empty | swaps) & (jnp.linalg.norm(cell - now.positions, axis=1) < 0.15), steering.STAY, move)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        (carried, stored, requests, *_), x = now.state, (ARENA[0] + ZONE_EDGE) / 2
        corner = np.array([-0.12, 0.12])  # of a carried shelf, where the robot does not hide it
        requested = among(jnp.append(stored, carried), requests)
        return [
            shapes.boxes(np.array([x, 0]), np.array([ARENA[0] - ZONE_EDGE, 2 * ARENA[1]]), shapes.GREEN, opacity=0.18),
            shapes.labels(np.array([(-1.35, 0.88), (x, 0.88)]), ["wanted", "deliver"], height=0.1),
            shapes.numerals(np.array([(-1.08 + 0.12 * slot, 0.88) for slot in range(REQUESTS)]), requests, height=0.1),
            shapes.boxes(CELLS, CELL_SIDE, shapes.INK, opacity=0.12),
            shapes.boxes(CELLS, 0.15, shapes.SKY, opacity=stored != NONE),
            shapes.numerals(CELLS, stored, height=0.1),
            shapes.boxes(now.positions, 0.17, shapes.ORANGE, opacity=carried != NONE),
            shapes.numerals(now.positions + corner, carried, height=0.1),
            shapes.rings(jnp.vstack([CELLS, now.positions]), 0.15, shapes.RED, opacity=requested),
        ]

    def _yields(self, stored: Int[Array, " cells"]) -> Int[Array, " cells"]:
        return jnp.asarray(SHELVES) if self.pickup == "published" else stored
