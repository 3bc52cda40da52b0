from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.sim.motion import Pose, wrap
from covey.sim.robots import TICK
from covey.sim.safety import pairwise
from covey.sim.wheeled import MAX_TURN
from covey.sim.world import World
from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.builtin.floor import ROBOT, TESTBED_ROBOTS
from covey.tasks.builtin.navigation import GOAL_RADIUS, goal_shapes
from covey.tasks.declarations import Physics, VariableTeam
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

# Distances are for the Robotarium's robot. The step length scales with a robot's speed, and the rest with its size.
STRIDE = 0.1  # the metres that a robot drives in a time step at top speed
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
    stations: Int[Array, " robots"] | None = None  # on a map, which site each goal is


def pair_distances(now: Moment[State], points: Float[Array, "robots 2"]) -> Float[Array, "robots robots"]:
    """The distances between the robots' points, by their size. That to itself or to an absent robot is infinite."""
    itself, gaps = np.eye(len(points), dtype=bool), steering.gaps(points, points) / pairwise(now.robot.relative_size)
    return jnp.where(itself if now.active is None else itself | ~now.active, jnp.inf, gaps)


def closeness(now: Moment[State], ahead: float, gaps: tuple[float, ...]) -> Float[Array, " robots"]:
    """How near the point `ahead` of each robot is to another robot's: 0 at the larger gap, and 1 at the smaller."""
    points, (near, far) = jnp.column_stack(Pose.unpack(now.poses).ahead(ahead * now.robot.relative_size)), gaps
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
    capabilities: Literal["ids", "physical"] = "ids"
    """A robot's capabilities: its index, or its own figures, such as its radius. `task.visibility` shows them."""

    def lineup(self) -> teams.Team:
        return teams.Physical() if self.capabilities == "physical" else super().lineup()

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        sites = lattices.fitted(self, lattices.FINE)
        if len(sites) >= 2 * self.robots:
            places = lattices.scatter(key, sites, 2 * self.robots)
        else:  # in a small room, one robot's start may be another's goal
            places = jnp.vstack([lattices.scatter(half, sites, self.robots) for half in jax.random.split(key)])
        poses, goals = places[: self.robots], places[self.robots :, :2]
        stations = steering.gaps(goals, sites).argmin(axis=1) if lattices.routes_of(self) else None
        return poses, State(goals, jnp.zeros(self.robots), jnp.int32(0), jnp.zeros(self.robots, jnp.int32), stations)

    def stride(self, now: Moment[State]) -> float:
        return STRIDE * now.robot.relative_speed

    def way(self, now: Moment[State]) -> Float[Array, "robots 2"]:
        """A vector along the shortest way to each goal, as long as that way."""
        if (routes := lattices.routes_of(self)) and now.state.stations is not None:
            return routes.way(now.positions, now.state.stations)
        return now.state.goals - now.positions

    def distances(self, now: Moment[State]) -> Float[Array, " robots"]:
        return jnp.linalg.norm(self.way(now), axis=1)

    def at_goal(self, now: Moment[State]) -> Bool[Array, " robots"]:
        return self.distances(now) < GOAL_RADIUS * now.robot.relative_size

    def react(self, now: Moment[State]) -> Moment[State]:
        return now._replace(state=now.state._replace(distances=self.distances(now)))

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        state, away = now.state, ~self.at_goal(now)
        # Driving straight at the goal at top speed earns 0, so this counts the time that is lost.
        own = (state.distances - self.distances(now)) / self.stride(now) - away
        shared = jnp.where(pair_distances(now, now.positions) < NEIGHBOURHOOD, own, 0).sum(axis=1)
        jam = TAIL_COST * closeness(now, TAIL, TAIL_GAPS)
        reach = now.robot.collision_reach  # without it, the guard lets robots come that much nearer
        jam += GUARD_COST * closeness(now, reach, tuple(gap - (ROBOT.collision_reach - reach) for gap in GUARD_GAPS))
        state = state._replace(time=state.time + 1, last_away=jnp.where(away, state.time + 1, state.last_away))
        return now._replace(state=state), own + NEIGHBOUR_SHARE * shared - jam

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return fields.team_poses(now.poses) | {"goal": fields.offsets(self.way(now))}

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return self.at_goal(now).all(where=now.active)

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        arrival = jnp.minimum(now.state.last_away + 1, now.state.time)
        return {
            "arrived": self.at_goal(now).mean(where=now.active),
            "success": self.complete(now),
            "arrival_seconds": arrival.mean(where=now.active) * self.ticks * TICK,
        }

    def expert(self, now: Moment[State]) -> Float[Array, "robots 2"]:
        """Return velocities. A robot never reverses, and passes others on the right."""
        size, stride, distances = self.robot.relative_size, self.stride(now), self.distances(now)
        targets = now.state.goals if now.state.stations is None else now.positions + self.way(now)
        bearing = steering.bearings(now.positions / size, targets / size, swerve=0.5, active=now.active)
        turn = jnp.clip(wrap(bearing - now.poses[:, 2]) / MAX_TURN, -1, 1)
        turn_cost = MAX_TURN * now.robot.track / 2 / stride  # the fraction of the wheels' speed that a full turn uses
        speed = jnp.minimum(distances / stride, jnp.maximum(1 - turn_cost * jnp.abs(turn), 0))
        return jnp.column_stack([speed, turn]) * (distances > GOAL_RADIUS * now.robot.relative_size / 3)[:, None]

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        colours = self.colours(now)  # many robots share each one, so a line shows whose goal is whose
        return [shapes.lines(now.positions, now.state.goals, colours, opacity=0.15), *goal_shapes(now, colours)]
