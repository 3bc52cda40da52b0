"""A task with a cost: `covey train examples/hazard.py --algo ppo-lagrangian --set algo.cost_limit=3`."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from covey.tasks import Task, fields, lattices, shapes

SITES = lattices.lattice((-1.2, -0.6), 0.6, columns=5, rows=3)
REACH = 0.15


class State(NamedTuple):
    spill: jax.Array  # its centre
    goals: jax.Array
    to_go: jax.Array
    visits: jax.Array


def across(key, positions):
    """A goal for each robot, at the other end of the arena."""
    drawn = jax.random.uniform(key, positions.shape, minval=jnp.array([0.9, -0.7]), maxval=jnp.array([1.3, 0.7]))
    return drawn.at[:, 0].multiply(jnp.where(positions[:, 0] > 0, -1, 1))


@dataclass(frozen=True, kw_only=True)
class Hazard(Task):
    """Robots shuttle between the ends of the arena, and the shortest way often leads through a spill."""

    name = "hazard"
    headline = "visits"

    robots: int = 3
    horizon: int = 60
    radius: float = 0.6
    penalty: float = 0.0  # the reward that a unit of cost takes away, for an algorithm that knows no limits

    def start(self, key):
        pose_key, spill_key, goal_key = jax.random.split(key, 3)
        poses = lattices.scatter(pose_key, SITES[abs(SITES[:, 0]) > 1], self.robots)
        goals, spill = across(goal_key, poses[:, :2]), jax.random.uniform(spill_key, (2,), minval=-0.2, maxval=0.2)
        return poses, State(spill, goals, jnp.linalg.norm(goals - poses[:, :2], axis=1), jnp.zeros(()))

    def cost(self, now):
        return jnp.linalg.norm(now.positions - now.state.spill, axis=1) < self.radius

    def advance(self, now, actions, key):
        state, to_go = now.state, jnp.linalg.norm(now.state.goals - now.positions, axis=1)
        arrived = to_go < REACH
        goals = jnp.where(arrived[:, None], across(key, now.positions), state.goals)
        after = State(state.spill, goals, jnp.linalg.norm(goals - now.positions, axis=1), state.visits + arrived.sum())
        return now._replace(state=after), state.to_go - to_go + arrived - self.penalty * self.cost(now)

    def signals(self, now):
        return {"cost": self.cost(now), "state": now.state.goals}  # a robot observes only its own goal

    def observe(self, now):
        places = {"goal": fields.points(now.state.goals), "spill": fields.points(self.to_all(now.state.spill))}
        return fields.team_poses(now.poses) | places

    def metrics(self, now):
        return {"visits": now.state.visits}

    def scene(self, now):
        spill = shapes.discs(now.state.spill[None], self.radius, shapes.RED, opacity=0.25)
        return [spill, shapes.rings(now.state.goals, REACH, self.colours(now))]
