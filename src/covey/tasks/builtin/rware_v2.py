from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, steering
from covey.tasks.builtin.rware import CELLS, NONE, REACH, Rware, State, among, avoid_shelves
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.task import Actions, Moment, RobotRewards

SHELF_REWARD = 1.0  # a useful lift or return is worth this many metres of progress
LANE = 0.55  # the y at which the expert drives round the rows, out of reach of their cells


def assign(useful: Bool[Array, "robots cells"], positions: steering.Positions) -> Bool[Array, "robots cells"]:
    """Match robots to useful cells greedily, the nearest pair first."""
    gaps = jnp.where(useful, steering.gaps(positions, CELLS), jnp.inf)
    matched = jnp.zeros(gaps.shape, bool)
    for _ in range(len(gaps)):
        pair = (np.arange(gaps.size).reshape(gaps.shape) == gaps.argmin()) & (gaps < jnp.inf)
        matched |= pair
        gaps = jnp.where(pair.any(axis=0) | pair.any(axis=1, keepdims=True), jnp.inf, gaps)
    return matched


@dataclass(frozen=True, kw_only=True)
class RwareV2(Rware):
    """Robots share out the requested shelves, deliver them, and return each to its own cell."""

    name = "rware-v2"
    benchmark = Benchmark()
    physics = Physics(limit_targets=partial(avoid_shelves, way_out=True))

    robots: Annotated[int, Interval(ge=1, le=len(CELLS))] = 5
    pickup: Literal["published", "corrected"] = "corrected"
    requestable: Literal["any", "stored"] = "stored"
    storage: Literal["anywhere", "home"] = "home"
    shaping: Annotated[float, Interval(ge=0, le=100)] = 0.3
    """A robot's own reward for each metre of progress, and for each useful lift or return."""

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        poses, state = super().start(key)
        return poses, state._replace(origins=poses[:, :2])

    def useful_cells(self, state: State) -> Bool[Array, "robots cells"]:
        """An empty robot needs a requested shelf, and one whose shelf is not requested needs a place for it."""
        fetching = (state.carried == NONE)[:, None] & among(state.stored, state.requests)
        return fetching | (~among(state.carried, state.requests)[:, None] & self._vacancies(state))

    def react(self, now: Moment[State]) -> Moment[State]:
        return now._replace(state=now.state._replace(origins=now.positions))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        after, deliveries = super().advance(now, actions, key)
        (carried, _, requests, *_, origins), held = now.state, after.state.carried
        assert origins is not None
        nearer = steering.gaps(origins, CELLS) - steering.gaps(now.positions, CELLS)
        to_cell = jnp.where(assign(self.useful_cells(now.state), origins), nearer, 0).sum(axis=1)
        progress = jnp.where(among(carried, requests), (now.positions - origins)[:, 0], to_cell)
        # Undoing a lift or a return costs what it paid, so repeating them earns nothing.
        useful = jnp.where(held == NONE, ~among(carried, requests), among(held, requests))
        progress += (held != carried) * jnp.where(useful, SHELF_REWARD, -SHELF_REWARD)
        return after, deliveries + self.shaping * progress

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        """A shelf's number does not matter, so it is shown as 0 for none, 1 if not requested, or 2 if requested."""
        carried, stored, requests, *_ = now.state
        load, cells = ((shelves != NONE).astype(int) + among(shelves, requests) for shelves in (carried, stored))
        return fields.team_poses(now.poses) | {
            "load": fields.categories(load, 0, 2),
            "cells": fields.categories(self.to_all(cells), 0, 2),
            "goals": fields.spots(jnp.where(self.useful_cells(now.state)[..., None], CELLS, fields.NOWHERE)),
        }

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Each robot takes the most direct move that no shelf blocks. One with no job waits outside the rows."""
        matched = assign(self.useful_cells(now.state), now.positions)
        delivering = among(now.state.carried, now.state.requests)
        (x, y), busy = now.positions.T, matched.any(axis=1)
        outside = jnp.column_stack([jnp.where(delivering, 1.5, jnp.minimum(x, -0.3)), LANE * jnp.sign(y)])
        targets = jnp.where(busy[:, None], steering.nearest(now.positions, CELLS, matched), outside)
        bearing = steering.bearings(now.positions, targets, swerve=1.1)
        ahead = [now.positions + self.stride(now) * move for move in steering.MOVES[1:]]
        free = jnp.column_stack([(avoid_shelves(now, to, way_out=True) == to).all(axis=1) for to in ahead])
        directness = jnp.column_stack([jnp.cos(bearing), jnp.sin(bearing)]) @ steering.MOVES[1:].T
        arrived = jnp.linalg.norm(targets - now.positions, axis=1) < jnp.where(busy, REACH, 0.1)
        return jnp.where(arrived, steering.STAY, 1 + jnp.where(free, directness, -2).argmax(axis=1))
