from dataclasses import dataclass
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.sim import walls
from covey.sim.motion import Vector
from covey.sim.world import World
from covey.tasks import fields, lattices, shapes, steering
from covey.tasks.declarations import Competition, Physics
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

# Distances are for the Robotarium's robot, and scale with the largest robot's size.
TAG_RADIUS = 0.25  # the barrier keeps robots about 0.17 m apart, and further when it allows for disturbances
FLANK = 0.5  # how far to the side the scripted predators aim, as a share of their distance from the prey
LOOK_AHEAD, WALL_WEIGHT = 0.35, 0.35  # how far the scripted prey looks, and how it weighs walls against predators

Stride = Annotated[float, Interval(gt=0, le=1)]
Caught = Bool[Array, ""]


def prey_gaps(now: Moment[Caught]) -> Float[Array, " predators"]:
    return jnp.linalg.norm(now.positions[:-1] - now.positions[-1], axis=1) / now.robot.largest.relative_size


@dataclass(frozen=True, kw_only=True)
class Tag(Task[Caught]):
    """Predators try to catch a faster robot before the time runs out, and both sides learn."""

    name = "tag"
    headline = "caught"
    sides = Competition(predators=slice(-1), prey=slice(-1, None))
    physics = Physics(world=World(barrier="standard"))  # the robust barrier would push the prey out of reach

    robots: Annotated[int, Interval(ge=2, le=len(lattices.COARSE))] = 3
    horizon: Horizon = 50
    predator_stride: Stride = 0.2
    """A predator's step length, in metres for the Robotarium's robot. It scales with a robot's top speed."""
    prey_stride: Stride = 0.3
    """The prey's step length, in the same units."""

    @property
    def order(self) -> fields.MateOrder:
        return fields.side_order(Competition.of(self).rows(self.robots).values() or [range(self.robots)])

    @property
    def is_prey(self) -> Bool[np.ndarray, " robots"]:
        return np.arange(self.robots) == self.robots - 1

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], Caught]:
        return lattices.scatter(key, lattices.fitted(self, lattices.COARSE), self.robots), jnp.asarray(False)

    def stride(self, now: Moment[Caught]) -> Float[np.ndarray, " robots"]:
        return np.where(self.is_prey, self.prey_stride, self.predator_stride) * now.robot.relative_speed

    def advance(self, now: Moment[Caught], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[Caught], RobotRewards]:
        caught = (prey_gaps(now) < TAG_RADIUS).any()
        # The game is zero-sum. The prey's return is 1 if it is never caught, and otherwise between -1 and 0.
        return now._replace(state=caught), jnp.where(self.is_prey, 1, -1) * (1 / self.horizon - caught)

    def ended(self, now: Moment[Caught]) -> Caught:
        return now.state

    def observe(self, now: Moment[Caught]) -> dict[str, fields.Field]:
        return fields.team_poses(now.poses, self.order)

    def metrics(self, now: Moment[Caught]) -> dict[str, Array]:
        return {"caught": now.state}

    def expert(self, now: Moment[Caught]) -> Int[Array, " robots"]:
        """Predators close in from both flanks. The prey makes the move that leaves it the most room."""
        size = self.robot.relative_size
        predators, prey = now.positions[:-1] / size, now.positions[-1] / size
        way = prey - predators.mean(axis=0)
        across = jnp.array([-way[1], way[0]]) / (jnp.linalg.norm(way) + 1e-6)
        flank = jnp.sign((predators - predators.mean(axis=0)) @ across) * FLANK * (prey_gaps(now) - TAG_RADIUS)
        chase = steering.towards(predators, prey + flank[:, None] * across, swerve=0)

        places = prey + LOOK_AHEAD * steering.MOVES
        to_walls = np.array(self.arena.half) / size + 0.2 - jnp.abs(places)
        if self.arena.walls:
            to_walls = walls.distance(self.arena, Vector(*places.T * size))[:, None] / size + 0.2
        danger = (steering.gaps(places, predators) + 1e-3) ** -2, WALL_WEIGHT * jnp.maximum(to_walls, 1e-3) ** -2
        return jnp.append(chase, jnp.hstack(danger).sum(axis=1).argmin())

    def scene(self, now: Moment[Caught]) -> list[shapes.Shapes]:
        size = self.robot.relative_size
        return [
            shapes.discs(now.positions[:-1], TAG_RADIUS * size, shapes.BLUE, opacity=0.15),
            shapes.rings(now.positions[-1], 0.1 * size, jnp.where(now.state, shapes.RED, shapes.ORANGE)),
            shapes.labels(now.positions[-1] + np.array([0, 0.17 * size]), ["prey"], shapes.ORANGE, height=0.1 * size),
        ]

    def colours(self, now: Moment[Caught]) -> Float[Array, "robots 3"]:
        return jnp.where(self.is_prey[:, None], shapes.ORANGE, shapes.BLUE)
