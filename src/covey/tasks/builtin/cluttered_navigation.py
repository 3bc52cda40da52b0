from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.tasks import fields, lattices, shapes, solids, steering
from covey.tasks.builtin.floor import ROBOT
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Sensors, Task

STARTS = lattices.lattice((-1.35, -0.8), 0.4, columns=1, rows=5)
GOALS, GOAL_RADIUS = STARTS * (-1, 1), 0.15
COLUMNS = np.array([-0.7, 0.0, 0.7])  # the x of each column of boxes, which has one box in each half of the arena
WIDTH, HEIGHTS, OFF_CENTRE = 0.2, (0.25, 0.45), (0.1, 0.9)
ARRIVAL_REWARD, CRASH_PENALTY = 1.0, 1.0
LANES, CLEARANCE = np.linspace(-0.9, 0.9, 37), 0.13  # used only by the expert


class State(NamedTuple):
    goals: Float[Array, "robots 2"]
    centres: Float[Array, "boxes 2"]
    half_sizes: Float[Array, "boxes 2"]
    to_go: Float[Array, " robots"]
    arrived: Bool[Array, " robots"]
    crashed: Bool[Array, " robots"]

    @property
    def done(self) -> Bool[Array, " robots"]:
        return self.arrived | self.crashed


@dataclass(frozen=True, kw_only=True)
class ClutteredNavigation(Task[State]):
    """Each robot crosses to its own goal, among boxes that only its range sensors show."""

    name = "cluttered-navigation"
    headline = "success"
    arenas = "robotarium"

    robots: Annotated[int, Interval(ge=1, le=len(STARTS))] = 3
    horizon: Horizon = 70
    sensors: Sensors = ("ranges",)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        start_key, goal_key, place_key, size_key = jax.random.split(key, 4)
        poses = lattices.scatter(start_key, STARTS, self.robots)
        goals = lattices.scatter(goal_key, GOALS, self.robots)[:, :2]
        xs, sides = np.repeat(COLUMNS, 2), np.tile([-1, 1], len(COLUMNS))
        ys = sides * jax.random.uniform(place_key, xs.shape, float, *OFF_CENTRE)
        sizes = jnp.column_stack([np.full_like(xs, WIDTH), jax.random.uniform(size_key, xs.shape, float, *HEIGHTS)])
        to_go, nobody = jnp.linalg.norm(goals - poses[:, :2], axis=1), jnp.zeros(self.robots, bool)
        return poses, State(goals, jnp.column_stack([xs, ys]), sizes / 2, to_go, nobody, nobody)

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return jnp.where(now.state.done, 0, super().stride(now))

    def obstacles(self, now: Moment[State]) -> Float[Array, "segments 2 2"]:
        sides = np.stack([solids.CORNERS, np.roll(solids.CORNERS, 1, axis=0)], axis=1)
        return (now.state.centres[:, None, None] + now.state.half_sizes[:, None, None] * sides).reshape(-1, 2, 2)

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        old = now.state
        beyond = jnp.maximum(jnp.abs(now.positions[:, None] - old.centres) - old.half_sizes, 0)
        crashes = (jnp.linalg.norm(beyond, axis=-1) < ROBOT.radius).any(axis=1) & ~old.done
        to_go = jnp.linalg.norm(old.goals - now.positions, axis=1)
        arrives = (to_go < GOAL_RADIUS) & ~old.done
        state = old._replace(to_go=to_go, arrived=old.arrived | arrives, crashed=old.crashed | crashes)
        reward = (old.to_go - to_go) * ~old.done + ARRIVAL_REWARD * arrives - CRASH_PENALTY * crashes
        return now._replace(state=state), reward

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return {
            "pose": fields.own_pose(now.poses),
            "goal": fields.offsets(now.state.goals - now.positions),
            "done": fields.numbers(now.state.done, 0, 1),
        }

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return now.state.arrived.all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": now.state.arrived.mean(), "crashed": now.state.crashed.mean()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Line up with the nearest free lane through the next column, and then cross it."""
        (x, y), state = now.positions.T, now.state
        column = (x[:, None] > COLUMNS + WIDTH / 2 + CLEARANCE).sum(axis=1)
        in_column = column[:, None] == np.arange(len(state.centres)) // 2

        def free(lanes: Float[Array, "robots lanes"], clearance: float) -> Bool[Array, "robots lanes"]:
            blocked = jnp.abs(lanes[..., None] - state.centres[:, 1]) < state.half_sizes[:, 1] + clearance
            return ~(blocked & in_column[:, None]).any(axis=-1)

        detour = jnp.abs(LANES - y[:, None]) + 0.3 * jnp.abs(LANES - state.goals[:, 1:])
        lane = jnp.asarray(LANES)[jnp.where(free(self.to_all(LANES), CLEARANCE + 0.03), detour, jnp.inf).argmin(axis=1)]
        sidestep = jnp.where(lane > y, steering.UP, steering.DOWN)
        crossing = jnp.where(free(y[:, None], CLEARANCE)[:, 0], steering.RIGHT, sidestep)
        return jnp.where(column < len(COLUMNS), crossing, steering.towards(now.positions, state.goals, swerve=0))

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        state, colours = now.state, self.colours(now)
        return [
            shapes.boxes(state.centres, 2 * state.half_sizes, shapes.INK, opacity=0.55),
            shapes.discs(state.goals, GOAL_RADIUS, colours, jnp.where(state.arrived, 0.4, 0.12)),
            shapes.rings(state.goals, GOAL_RADIUS, colours),
            shapes.discs(now.positions, 0.11, shapes.ORANGE, opacity=0.7 * state.crashed),
        ]
