from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.errors import CoveyError
from covey.sim.robots import TICK
from covey.sim.world import World
from covey.tasks import fields, lattices, shapes, solids, steering, teams
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.task import Actions, Horizon, Moment, RobotRewards, Task

# Distances are for the Robotarium's robot, and scale with the largest robot's size.
# A wedge about its centroid: the leader, the two wings and the two tails. The radio does not reach from leader to tail.
SLOTS, RADIO_RANGE = 0.22 * np.array([(0, 1.2), (-1, 0.2), (1, 0.2), (-2, -0.8), (2, -0.8)]), 0.55
PILLAR_SITES, PILLAR_RADIUS = lattices.lattice((-0.75, -0.5), 0.5, columns=4, rows=3), 0.06
WALL_GAPS, GOAL_RADIUS, GOAL_SITES, LEAST_TRIP, CLEARANCE = np.array([0.65, 0.45]), 0.12, 12, 0.8, 0.2
STEP, ERROR_SCALE = 0.075, 0.3  # the metres that one move covers, and the formation error that costs 1
PULL, DOWNSTREAM, DEAD_BAND, SWERVE, NEAR = 0.1, 0.3, 0.035, 0.5, 0.2  # the expert's gains and distances


class State(NamedTuple):
    pillars: Float[Array, "pillars 2"]
    sites: Float[Array, "sites 2"]  # where a goal may be
    goal: Float[Array, " 2"]
    to_go: Float[Array, ""]
    carried: Float[Array, ""]
    goals: Int[Array, ""]


def size_of(now: Moment[State]) -> float:
    return now.robot.largest.relative_size


def errors(now: Moment[State]) -> Float[Array, " robots"]:
    """How far each robot is from its slot, by the robots' size, with the wedge laid on the team's centroid."""
    return jnp.linalg.norm((now.positions - now.positions.mean(axis=0)) / size_of(now) - SLOTS, axis=1)


def next_goal(
    key: PRNGKeyArray, sites: Float[Array, "sites 2"], here: Float[Array, " 2"], size: float
) -> Float[Array, " 2"]:
    """Draw a site at least `LEAST_TRIP` away, or take the furthest if there is none."""
    away = jnp.linalg.norm(sites - here, axis=1) / size
    return sites[jnp.where(away < LEAST_TRIP, away, LEAST_TRIP + jax.random.uniform(key, away.shape)).argmax()]


@dataclass(frozen=True, kw_only=True)
class Formation(Task[State]):
    """Five robots keep a wedge among pillars, on the way to goals that only the leader knows."""

    name = "formation"
    headline = "carried"
    arenas = "rectangles"
    ticks = 15
    # The robust barrier pushes resting robots about 0.36 m apart, which is further than their slots are.
    physics = Physics(world=World(barrier="standard", controller="point", radio_range=RADIO_RANGE))
    # The centroid is no faster than the wheels, and `carried` grows by no more than the centroid moves.
    benchmark = Benchmark(upper_bound=lambda task: task.robot.max_speed * TICK * task.ticks * task.horizon)

    robots: Annotated[int, Interval(ge=len(SLOTS), le=len(SLOTS))] = len(SLOTS)
    horizon: Horizon = 120
    visibility: teams.Visibility = "own"
    pillars: Annotated[int, Interval(ge=1, le=6)] = 4
    """The number of pillars."""
    informed: Annotated[int, Interval(ge=1, le=len(SLOTS))] = 1
    """How many robots know the goal: the leader, then the wings, then the tails."""
    tolerance: Annotated[float, Interval(gt=0, le=1)] = 0.12
    """How far a robot may be from its slot while the wedge holds, in metres for the Robotarium's robot."""

    @property
    def slots(self) -> Float[np.ndarray, "robots 2"]:
        return SLOTS * self.robot.relative_size

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        (pillar_key, site_key, goal_key, heading_key), size = jax.random.split(key, 4), self.robot.relative_size
        if ((box := self.arena.half - size * WALL_GAPS) <= GOAL_RADIUS * size).any():
            width, height = 2 * size * (WALL_GAPS + GOAL_RADIUS)
            raise CoveyError(f"A wedge of these robots needs an arena of over {width:.1f} m by {height:.1f} m.")
        pillars = lattices.scatter(pillar_key, PILLAR_SITES * self.arena.relative_size, self.pillars)[:, :2]
        drawn = jax.random.uniform(site_key, (6 * GOAL_SITES, 2), float, -1, 1) * box
        clearance = (
            steering.gaps((drawn[:, None] + self.slots).reshape(-1, 2), pillars).reshape(len(drawn), -1).min(axis=1)
        )
        sites = drawn[
            jax.lax.top_k(jnp.minimum(clearance, CLEARANCE * size), GOAL_SITES)[1]
        ]  # the first where the wedge fits
        goal, headings = next_goal(goal_key, sites, sites[0], size), jax.random.uniform(heading_key, (self.robots,))
        state = State(pillars, sites, goal, jnp.linalg.norm(goal - sites[0]), jnp.zeros(()), jnp.int32(0))
        return jnp.column_stack([sites[0] + self.slots, np.pi * (2 * headings - 1)]), state

    def stride(self, now: Moment[State]) -> float:
        return 0.25 * now.robot.relative_speed

    def obstacles(self, now: Moment[State]) -> list[solids.Solid]:
        return [solids.discs(now.state.pillars, PILLAR_RADIUS * size_of(now))]

    def formed(self, now: Moment[State]) -> Bool[Array, ""]:
        return (errors(now) < self.tolerance).all()

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        state, centroid, formed = now.state, now.positions.mean(axis=0), self.formed(now)
        to_go = jnp.linalg.norm(state.goal - centroid)
        # Moving away from the goal always counts, or a team could back off out of formation and be paid again.
        progress = state.to_go - to_go
        gain, arrived = (
            jnp.where(formed, progress, jnp.minimum(progress, 0)),
            formed & (to_go < GOAL_RADIUS * size_of(now)),
        )
        goal = jnp.where(arrived, next_goal(key, state.sites, centroid, size_of(now)), state.goal)
        state = state._replace(goal=goal, to_go=jnp.linalg.norm(goal - centroid))
        state = state._replace(carried=state.carried + gain, goals=state.goals + arrived)
        step = STEP * self.robot.relative_speed
        return now._replace(state=state), (gain + progress) / (2 * step) - jnp.minimum(errors(now) / ERROR_SCALE, 2)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        centres, gaps = now.positions - self.slots, steering.gaps(now.positions, now.state.pillars)
        first = gaps.argmin(axis=1, keepdims=True)
        second = jnp.where(np.arange(self.pillars) == first, jnp.inf, gaps).argmin(axis=1, keepdims=True)
        return fields.team_poses(now.poses) | {
            # Where each team-mate's position puts this robot's slot. It is a team-mate's row, so it needs the radio.
            "slots": fields.Field(fields.Kind.MATE_OFFSETS, centres[self.order[:, 1:]] - centres[:, None]),
            "goal": fields.spots(jnp.where(self._knows, now.state.goal + self.slots, fields.NOWHERE)),
            "pillars": fields.points(now.state.pillars[jnp.hstack([first, second])]),
        }

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"carried": now.state.carried, "goals": now.state.goals, "formed": self.formed(now)}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        """Consensus on the wedge's centre, -L (x - slots), over the robots in range. The goal attracts the informed."""
        positions, goal, pillars = (x / size_of(now) for x in (now.positions, now.state.goal, now.state.pillars))
        centres, rank = positions - SLOTS, -SLOTS[:, 1]
        heard = (steering.gaps(positions, positions) <= RADIO_RANGE) & ~np.eye(self.robots, dtype=bool)
        weights = heard * jnp.where(rank < rank[:, None], 1, DOWNSTREAM)  # robots nearer the front weigh more
        laplacian = jnp.diag(weights.sum(axis=1)) - weights
        way = goal - centres
        pull = self._knows * PULL * way / jnp.maximum(jnp.linalg.norm(way, axis=1, keepdims=True), GOAL_RADIUS)
        velocity = pull - laplacian @ centres
        # A robot that is heading into a pillar turns some of that velocity along the pillar's side.
        offset = steering.nearest(positions, pillars, jnp.ones(self.pillars, bool)) - positions
        distance = jnp.linalg.norm(offset, axis=1, keepdims=True)
        inward, along = offset / distance, offset[:, ::-1] * np.array([-1, 1]) / distance
        closing = SWERVE * (distance < NEAR) * jnp.maximum((velocity * inward).sum(axis=1, keepdims=True), 0)
        velocity += closing * (jnp.where((velocity * along).sum(axis=1, keepdims=True) < 0, -along, along) - inward)
        move = (velocity @ steering.MOVES.T).argmax(axis=1)
        return jnp.where(jnp.linalg.norm(velocity, axis=1) < DEAD_BAND, steering.STAY, move)

    def colours(self, now: Moment[State]) -> Float[Array, "robots 3"]:
        return jnp.where(self._knows, shapes.ORANGE, shapes.BLUE)

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        goal, (front, back) = now.state.goal + self.slots, np.array([(0, 0, 1, 2), (1, 2, 3, 4)])
        colour = jnp.where(self.formed(now), shapes.GREEN, shapes.RED)
        return [
            shapes.discs(goal, 0.07 * size_of(now), shapes.ORANGE, opacity=0.3),
            shapes.lines(goal[front], goal[back], shapes.ORANGE, opacity=0.5),
            shapes.rings(now.positions.mean(axis=0) + self.slots, self.tolerance * size_of(now), colour, opacity=0.5),
            shapes.lines(now.positions[front], now.positions[back], colour),
        ]

    @property
    def _knows(self) -> Bool[np.ndarray, "robots 1"]:
        return np.arange(self.robots)[:, None] < self.informed
