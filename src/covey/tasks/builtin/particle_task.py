"""What the tasks of the particle world share."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from covey.sim import particles
from covey.tasks import fields, teams
from covey.tasks.task import Horizon, Moment, State, Task

TOP_SPEED = 1.2  # of the fastest robot that is trained


@dataclass(frozen=True, kw_only=True)
class ParticleTask(Task[State]):
    """Its state has `velocities`, which `advance` pushes. No `world` setting applies, and there is no export."""

    on_wheels = False
    move_of = particles.DIRECTIONS
    ticks = 1
    tick_seconds = particles.STEP
    arena = (1.5, 1.3)  # only what a picture shows

    horizon: Horizon = 50
    visibility: teams.Visibility = "full"

    def at_rest(self) -> tuple[Float[Array, "robots 3"], particles.Vectors]:
        return jnp.zeros((self.robots, 3)), jnp.zeros((self.robots, 2))

    def coast(self, now: Moment[Any]) -> Float[Array, "robots 3"]:
        return particles.coast(now.poses, now.state.velocities)

    def motion(self, now: Moment[Any]) -> dict[str, fields.Field]:
        """How its observations begin."""
        velocity = fields.numbers(now.state.velocities, -TOP_SPEED, TOP_SPEED)
        return fields.team_positions(now.positions, self.order) | {"velocity": velocity}
