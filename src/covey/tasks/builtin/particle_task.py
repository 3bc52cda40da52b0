"""What the tasks of the particle world share."""

from dataclasses import dataclass
from typing import Any

from covey.sim import particles
from covey.tasks import fields, teams
from covey.tasks.declarations import Physics
from covey.tasks.task import Horizon, Moment, State, Task

TOP_SPEED = 1.2  # the speed of the fastest robot in the training teams


@dataclass(frozen=True, kw_only=True)
class ParticleTask(Task[State]):
    """A task whose robots are point masses. Few `world` settings apply, and it cannot be exported."""

    physics = Physics(particles.Particles(), moves=particles.DIRECTIONS)
    arenas = "robotarium"
    ticks = 1

    horizon: Horizon = 50
    visibility: teams.Visibility = "full"

    def motion(self, now: Moment[Any]) -> dict[str, fields.Field]:
        """The position and velocity fields that every particle task's observation begins with."""
        velocity = fields.numbers(now.robot_state, -TOP_SPEED, TOP_SPEED)
        return fields.team_positions(now.positions, self.order) | {"velocity": velocity}
