from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.builtin.discovery import search_scene
from covey.tasks.builtin.fleet_task import FleetTask, renumbered
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Drain, Horizon, Moment, TeamReward

PREY = 6
PREY_SITES = np.vstack([lattices.lattice((0.5, -0.9), 0.2, columns=4, rows=9)[1:], (1.3, -0.9)])
CAPTURE_REWARD, TIME_PENALTY = 5.0, 0.05

# Sensing and capture radii to draw from: the sensing robots', then the capturing ones'.
TRAINING = [[(0.2, 0.25, 0.3, 0.35, 0.4), (0,) * 5], [(0,) * 5, (0.1, 0.125, 0.15, 0.175, 0.2)]]
UNSEEN = [[(0.15, 0.175, 0.45, 0.5), (0,) * 4], [(0,) * 4, (0.08, 0.09, 0.225, 0.25)]]


class State(NamedTuple):
    prey: Float[Array, "prey 2"]
    sensed: Bool[Array, " prey"]  # stays set, though a prey is observed only while a robot has it in range
    captured: Bool[Array, " prey"]


@dataclass(frozen=True, kw_only=True)
class PredatorCapturePrey(FleetTask[State]):
    """Sensing robots find hidden prey, and capturing robots stop beside them to capture them."""

    name = "predator-capture-prey"
    benchmark = Benchmark({"completion": 0.68}, {"robots": 12})
    ticks = 29
    wears = (0, 1)

    horizon: Horizon = 81
    drain: Drain = 0.999

    def lineup(self) -> teams.Team:
        return teams.Kinds(TRAINING)

    def unseen(self) -> teams.Team:
        return teams.Kinds(UNSEEN)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        robot_key, prey_key = jax.random.split(key)
        prey = lattices.scatter(prey_key, PREY_SITES, PREY * self.workload)[:, :2]
        none = jnp.zeros(len(prey), bool)
        return self.lined_up(robot_key), State(prey, none, none)

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], TeamReward]:
        (prey, sensed, captured), gaps = now.state, steering.gaps(now.positions, now.state.prey)
        found = (gaps < now.capabilities[:, :1]).any(axis=0) & ~sensed
        staying = self.staying(actions)[:, None]
        caught = (staying & (gaps < now.capabilities[:, 1:])).any(axis=0) & (sensed | found) & ~captured
        reward = found.sum() + CAPTURE_REWARD * caught.sum() - TIME_PENALTY
        return now._replace(state=State(prey, sensed | found, captured | caught)), reward

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return now.state.captured.all()

    ended = complete

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        in_range = (steering.gaps(now.positions, now.state.prey) < now.capabilities[:, :1]) & ~now.state.captured
        nearest = steering.nearest(now.positions, now.state.prey, in_range)
        spotted = jnp.where(in_range.any(axis=1, keepdims=True), nearest, fields.NOWHERE)
        return {
            "position": fields.own_position(now.positions),
            "prey": fields.spots(spotted),
            "mates": fields.mate_spots(now.positions, spotted, self.order),
        }

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"completion": now.state.captured.mean(), "sensed": now.state.sensed.mean()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        (prey, sensed, captured), (sensing, reach) = now.state, now.capabilities.T
        waiting = sensed & ~captured
        wanted = jnp.where(sensing[:, None] > 0, ~sensed, jnp.where(waiting.any(), waiting, ~captured))
        # With nothing left to find, a sensing robot gets out of the way.
        targets = jnp.where(wanted.any(axis=1, keepdims=True), steering.nearest(now.positions, prey, wanted), -0.5)
        moves = steering.towards(now.positions, targets, within=0.0)
        close = jnp.linalg.norm(targets - now.positions, axis=1) < reach - 0.03  # staying backs a robot up
        return renumbered(jnp.where(close, steering.STAY, moves))

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.where(now.capabilities[:, :1] > 0, shapes.GREEN, shapes.BLUE)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return search_scene(now, *now.state, self.colours(now))
