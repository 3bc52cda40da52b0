"""The `world` settings, and one tick of control: what training, evaluation and the exported script all run."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float

from covey.sim.barriers import BARRIERS
from covey.sim.controllers import CONTROLLERS
from covey.sim.robot import Command, Pose, Vector, limit_wheels, move
from covey.sim.safety import guard
from covey.sim.solver import Duals

MOST_SWEEPS = 10_000

BarrierName = Literal["robust", "standard", "none"]
ControllerName = Literal["approach", "point", "projected", "pose"]
KernelName = Literal["auto", "jax", "native"]


class Tick(NamedTuple):
    command: Command  # within the wheel limit
    pose: Pose  # where it leads
    guarded: Bool[Array, "robots *batch"]
    duals: Duals | None


@dataclass(frozen=True, kw_only=True)
class World:
    barrier: BarrierName = "robust"
    controller: ControllerName = "approach"
    control: Literal["tick", "held"] = "tick"
    sweeps: Annotated[int, Interval(ge=1, le=MOST_SWEEPS)] = 4
    kernel: KernelName = "auto"

    def cold(self, pose: Pose) -> Duals | None:
        """The solver's state at the start of a decision. New goals make the last decision's of little use."""
        barrier = BARRIERS[self.barrier]
        return barrier.cold(pose) if barrier else None

    def command(self, pose: Pose, goal: Pose, duals: Duals | None, sweeps: int) -> tuple[Command, Duals | None]:
        """Controller, barrier and wheel limit."""
        command = CONTROLLERS[self.controller](pose, goal)
        barrier = BARRIERS[self.barrier]
        if barrier and duals:
            command, duals = barrier.filter(pose, command, duals, sweeps)
        return limit_wheels(command), duals

    def tick(self, pose: Pose, goal: Pose, duals: Duals | None) -> Tick:
        command, duals = self.command(pose, goal, duals, self.sweeps)
        moved = move(pose, command)
        held = jnp.zeros(pose.heading.shape, bool) if self.barrier == "none" else guard(pose, moved)
        command = Command(*(jnp.where(held, 0, part) for part in command))
        return Tick(command, jax.tree.map(lambda old, new: jnp.where(held, old, new), pose, moved), held, duals)

    def goals(
        self, poses: Float[Array, "robots 3"], waypoints: Float[Array, "robots size"]
    ) -> Float[Array, "robots 3"]:
        """Waypoints as poses. For the `pose` controller, one without a heading gets the direction in which it lies."""
        if waypoints.shape[-1] == 3:
            return waypoints
        if self.controller != "pose":
            return jnp.pad(waypoints, [(0, 0), (0, 1)])
        way = Vector(*(waypoints - poses[:, :2]).T)
        return jnp.column_stack([waypoints, jnp.where(way.dot(way) > 0, jnp.arctan2(way.y, way.x), poses[:, 2])])
