"""A team's actions: one of a task's moves for each robot or, if they are continuous, two numbers from -1 to 1."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Shaped
from numpy.random import Generator

from covey.errors import CoveyError
from covey.sim.motion import Pose, Vector
from covey.sim.wheeled import MAX_TURN
from covey.tasks.task import Actions, Moment, Task

MOVE_COVERS = 0.55  # the share of a step length that a robot covers under the approach controller


@dataclass(frozen=True, eq=False)
class ActionSpace:
    kind: str  # the setting `world.actions`
    robots: int
    moves: np.ndarray

    @property
    def continuous(self) -> bool:
        return self.kind != "discrete"

    @property
    def spec(self) -> jax.ShapeDtypeStruct:
        shape, dtype = ((self.robots, 2), jnp.float32) if self.continuous else ((self.robots,), jnp.int32)
        return jax.ShapeDtypeStruct(shape, dtype)

    @property
    def staying(self) -> int:
        """The action of a robot that stands still."""
        return 0 if self.continuous else int(np.abs(self.moves).sum(axis=1).argmin())

    def sample(self, rng: Generator, *batch: int) -> Shaped[np.ndarray, "..."]:
        shape = (*batch, *self.spec.shape)
        drawn = rng.uniform(-1, 1, shape) if self.continuous else rng.integers(len(self.moves), size=shape)
        return drawn.astype(self.spec.dtype)

    def check(self, actions: Array) -> None:
        if actions.shape != self.spec.shape or not (self.continuous or jnp.isdtype(actions.dtype, "integral")):
            raise CoveyError(
                f"step takes {'two numbers from -1 to 1' if self.continuous else 'one whole number'} for each of the "
                f"{self.robots} robots, not {actions.dtype.name}{list(actions.shape)}. For a batch, use jax.vmap."
            )

    def valid(self, actions: Actions) -> Bool[Array, "*batch robots"]:
        """Whether each action is finite or, if actions are discrete, one of the moves."""
        return jnp.isfinite(actions).all(axis=-1) if self.continuous else (actions >= 0) & (actions < len(self.moves))

    def bounded(self, actions: Actions) -> Actions:
        """The actions that a task's rules get. An invalid one becomes staying, and no offset is longer than a move."""
        if not self.continuous:
            return jnp.where(self.valid(actions), actions, self.staying)
        actions = jnp.clip(jnp.where(self.valid(actions)[:, None], actions, 0.0), -1, 1)
        if self.kind == "velocity":
            return actions
        return actions / jnp.sqrt(jnp.maximum((actions**2).sum(axis=1, keepdims=True), 1))

    def of_si_units(self, actions: Actions, now: Moment, stride: Array, seconds: float) -> Actions:
        """Waypoints in metres, or (v, w) in m/s and rad/s, in this space's units."""
        stride = jnp.maximum(stride, 1e-6)
        if self.kind == "velocity":
            return jnp.column_stack([actions[:, 0] / stride, actions[:, 1] / MAX_TURN]) * seconds
        way = actions - now.positions
        return way / jnp.sqrt(jnp.maximum((way**2).sum(axis=1), stride**2))[:, None]

    def of_expert(self, task: Task, now: Moment) -> Actions:
        """The expert's moves are converted. Continuous actions are already in this space's units."""
        actions = jnp.asarray(task.expert(now))
        if actions.shape == (self.robots, 2) and self.continuous:
            return actions.astype(float)
        if actions.shape != (self.robots,) or not jnp.isdtype(actions.dtype, "integral"):
            raise CoveyError(
                f"expert must return one whole number for each of the {self.robots} robots, not {actions.dtype.name}"
                f"{list(actions.shape)}. It may return two numbers for each if world.actions is offset or velocity."
            )
        if not self.continuous:
            return actions
        # A move that does not exist stays invalid, so that it is counted.
        moves = jnp.where(((actions >= 0) & (actions < len(self.moves)))[:, None], task.moves(actions), jnp.nan)
        if self.kind == "offset":
            return moves
        forward, move = Pose.unpack(now.poses).forward, Vector(*moves.T)
        ahead, left = move.dot(forward), move.dot(forward.left())
        turn = jnp.where(ahead < 0, -left, left)  # a robot reverses towards what is behind it
        return jnp.column_stack([MOVE_COVERS * ahead, turn])
