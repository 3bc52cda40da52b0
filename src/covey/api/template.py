"""A task for Covey. After each edit, `covey check` this file; then `covey train` it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.tasks import Moment, Task, fields, lattices, shapes, steering, teams


class State(NamedTuple):
    """What an episode keeps, beside the robots' poses and capabilities. Shapes and types must never change."""

    targets: Array  # [robots, 2]
    reached: Array  # [], a count


@dataclass(frozen=True, kw_only=True)
class Template(Task[State]):
    """Slow and fast robots each drive to a target, which then moves."""

    name = "template"
    headline = "reached"  # the metric that is its score

    # Each of these is a setting, as in --set task.radius=0.1
    robots: int = 4
    horizon: int = 60  # time steps, of about a second each
    visibility: teams.Visibility = "own"  # a robot sees its own capabilities
    radius: float = 0.2  # of a target, in metres for the Robotarium's robot

    def lineup(self) -> teams.Team:
        return teams.CapabilitySet([[0.12], [0.2]])  # half the team has each step length

    def stride(self, now: Moment[State]) -> Array:
        return now.capabilities[:, 0] * now.robot.relative_speed  # which is 1 for the Robotarium's robot

    def places(self, key: Array) -> Array:
        """Poses on distinct sites, in any arena and for any robot: x, y and heading, [robots, 3]."""
        return lattices.scatter(key, lattices.fitted(self, lattices.FINE), self.robots)

    def start(self, key: Array) -> tuple[Array, State]:
        pose_key, target_key = jax.random.split(key)
        return self.places(pose_key), State(self.places(target_key)[:, :2], jnp.int32(0))

    def advance(self, now: Moment[State], actions: Array, key: Array) -> tuple[Moment[State], Array]:
        """The robots have moved. This is traced, so choose with jnp.where and not with `if`."""
        distances = jnp.linalg.norm(now.state.targets - now.positions, axis=1) / self.robot.relative_size
        arrived = distances < self.radius
        targets = jnp.where(arrived[:, None], self.places(key)[:, :2], now.state.targets)
        reward = arrived - 0.02 * distances  # one for each robot, or one for all
        return now._replace(state=State(targets, now.state.reached + arrived.sum())), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return fields.team_poses(now.poses) | {"target": fields.points(now.state.targets)}

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"reached": now.state.reached}

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        return [
            shapes.discs(now.state.targets, self.radius * self.robot.relative_size, self.colours(now), opacity=0.25)
        ]

    def expert(self, now: Moment[State]) -> Array:
        """Optional: a scripted team, for --expert and for DAgger."""
        return steering.towards(now.positions, now.state.targets)
