from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from covey.tasks import shapes, steering, teams
from covey.tasks.builtin.predator_prey import Metres, PredatorPrey, Shaping, State, distances, prey_label
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Moment

# Step lengths and reaches to draw from. The second half of the team has a short reach, so it can wait in support.
STRIDES, UNSEEN_STRIDES = (0.2, 0.2375, 0.275, 0.3125, 0.35), (0.15, 0.175, 0.4, 0.45)
TRAINING = [[STRIDES, (0.3, 0.4, 0.5, 0.6, 0.7)], [STRIDES, (0.1, 0.125, 0.15, 0.175, 0.2)]]
UNSEEN = [[UNSEEN_STRIDES, (0.25, 0.275, 0.75, 0.8)], [UNSEEN_STRIDES, (0.05, 0.075, 0.225, 0.25)]]
COVERED = 0.55  # the share of its step length that a robot drives in a time step
MARGIN = 0.06  # how far beyond its reach from the prey the expert makes a predator wait


@dataclass(frozen=True, kw_only=True)
class PredatorPreyV2(PredatorPrey):
    """Predators of different speed and reach close in together, since the prey escapes from one that is alone."""

    name = "predator-prey-v2"
    benchmark = Benchmark()
    wears = (0, 1)

    visibility: teams.Visibility = "full"
    support: Metres = 0.35
    respawn: Metres = 1.2
    shaping: Shaping = 0.5

    def lineup(self) -> teams.Team:
        return teams.Kinds(TRAINING)

    def unseen(self) -> teams.Team:
        return teams.Kinds(UNSEEN)

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return now.capabilities[:, 0]

    def _reach(self, now: Moment[State]) -> Float[Array, " robots"]:
        return now.capabilities[:, 1]

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Spread out on an arc round the prey, and wait just out of reach until a second predator is in support."""
        prey, reach = now.state.prey[:2], self._reach(now)
        side = jnp.where(prey < 0, -1, 1)
        inward = side * (prey - now.positions)
        bearing = jnp.arctan2(inward[:, 1], inward[:, 0])
        post = ((bearing[:, None] > bearing).sum(axis=1) + 0.5) / self.robots * np.pi / 2
        posts = prey - side * (reach + MARGIN)[:, None] * jnp.column_stack([jnp.cos(post), jnp.sin(post)])
        supported = self._supported(distances(now))
        moves = steering.towards(now.positions, jnp.where(supported[:, None], prey, posts), within=0.05, swerve=0)
        after = now.positions + COVERED * self.stride(now)[:, None] * self.moves(moves)
        too_soon = ~supported & (jnp.linalg.norm(after - prey, axis=1) < reach + 0.01)
        return jnp.where(too_soon, steering.STAY, moves)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        colour = jnp.where(now.state.tagged, shapes.RED, self.colours(now))
        return [
            shapes.discs(now.positions, self._reach(now), colour, opacity=0.15),
            shapes.rings(now.state.prey[:2], self.support, shapes.ORANGE),
            shapes.discs(now.state.prey[:2], 0.05, shapes.ORANGE),
            prey_label(now),
        ]
