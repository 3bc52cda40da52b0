from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.sim.motion import Pose, wrap
from covey.sim.robots import TICK
from covey.sim.wheeled import MAX_TURN
from covey.sim.world import World
from covey.tasks import fields, lattices, shapes, steering
from covey.tasks.builtin.floor import ROBOT, TESTBED_ROBOTS
from covey.tasks.builtin.navigation import GOAL_RADIUS, distances, goal_shapes
from covey.tasks.declarations import Physics, VariableTeam
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

STRIDE = 0.1  # the metres that a robot drives in a time step at top speed
TURN_COST = MAX_TURN * ROBOT.wheel_base / 2 / STRIDE  # the fraction of the wheels' speed that a full turn uses
NEIGHBOURHOOD, NEIGHBOUR_SHARE = 0.35, 0.5  # sharing its neighbours' rewards teaches a robot to give way
# The barrier acts on a point ahead of each robot, so robots jam when they back into each other, or when they come so
# close that the guard holds them. Each cost grows linearly from 0 at the larger gap to all of it at the smaller.
TAIL, TAIL_GAPS, TAIL_COST = -0.05, (0.0, 0.18), 20.0
GUARD_GAPS, GUARD_COST = (0.142, 0.15), 4.0


class State(NamedTuple):
    goals: Float[Array, "robots 2"]
    distances: Float[Array, " robots"]  # from the goals, before the latest time step
    time: Int[Array, ""]
    last_away: Int[Array, " robots"]  # the last time step that each robot ended away from its goal


def at_goal(now: Moment[State]) -> Bool[Array, " robots"]:
    return distances(now) < GOAL_RADIUS


def pair_distances(now: Moment[State], points: Float[Array, "robots 2"]) -> Float[Array, "robots robots"]:
    """The distances between the robots' points. A robot's distance to itself or to an absent robot is infinite."""
    itself = np.eye(len(points), dtype=bool)
    return jnp.where(itself if now.active is None else itself | ~now.active, jnp.inf, steering.gaps(points, points))


def closeness(now: Moment[State], ahead: float, gaps: tuple[float, float]) -> Float[Array, " robots"]:
    """How near the point `ahead` of each robot is to another robot's: 0 at the larger gap, and 1 at the smaller."""
    points, (near, far) = jnp.column_stack(Pose.unpack(now.poses).ahead(ahead)), gaps
    return jnp.clip((far - pair_distances(now, points).min(axis=1)) / (far - near), 0, 1)


@dataclass(frozen=True, kw_only=True)
class Crowd(Task[State]):
    """Up to 20 robots pass one another to reach goals 0.3 m apart, as soon as they can."""

    name = "crowd"
    headline = "arrived"
    ticks = 15
    # The robust barrier pushes resting robots about 0.36 m apart, which is further than their goals are.
    physics = Physics(world=World(barrier="standard", actions="velocity"))
    variable_team = VariableTeam()

    robots: Annotated[int, Interval(ge=2, le=TESTBED_ROBOTS)] = TESTBED_ROBOTS
    horizon: Horizon = 120

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        places = lattices.scatter(key, lattices.FINE, 2 * self.robots)
        poses, goals = places[: self.robots], places[self.robots :, :2]
        return poses, State(goals, jnp.zeros(self.robots), jnp.int32(0), jnp.zeros(self.robots, jnp.int32))

    def stride(self, now: Moment[State]) -> float:
        return STRIDE

    def react(self, now: Moment[State]) -> Moment[State]:
        return now._replace(state=now.state._replace(distances=distances(now)))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        state, away = now.state, ~at_goal(now)
        # Driving straight at the goal at top speed earns 0, so this counts the time that is lost.
        own = (state.distances - distances(now)) / STRIDE - away
        shared = jnp.where(pair_distances(now, now.positions) < NEIGHBOURHOOD, own, 0).sum(axis=1)
        jam = TAIL_COST * closeness(now, TAIL, TAIL_GAPS)
        jam += GUARD_COST * closeness(now, ROBOT.collision_reach, GUARD_GAPS)
        state = state._replace(time=state.time + 1, last_away=jnp.where(away, state.time + 1, state.last_away))
        return now._replace(state=state), own + NEIGHBOUR_SHARE * shared - jam

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return fields.team_poses(now.poses) | {"goal": fields.offsets(now.state.goals - now.positions)}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return at_goal(now).all(where=now.active)

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        arrival = jnp.minimum(now.state.last_away + 1, now.state.time)
        return {
            "arrived": at_goal(now).mean(where=now.active),
            "success": self.complete(now),
            "arrival_seconds": arrival.mean(where=now.active) * self.ticks * TICK,
        }

    def expert(self, now: Moment[State]) -> Float[Array, "robots 2"]:
        """Return velocities. A robot never reverses, and passes others on the right."""
        bearing = steering.bearings(now.positions, now.state.goals, swerve=0.5, active=now.active)
        turn = jnp.clip(wrap(bearing - now.poses[:, 2]) / MAX_TURN, -1, 1)
        speed = jnp.minimum(distances(now) / STRIDE, 1 - TURN_COST * jnp.abs(turn))
        return jnp.column_stack([speed, turn]) * (distances(now) > GOAL_RADIUS / 3)[:, None]

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        colours = self.colours(now)  # many robots share each one, so a line shows whose goal is whose
        return [shapes.lines(now.positions, now.state.goals, colours, opacity=0.15), *goal_shapes(now, colours)]
