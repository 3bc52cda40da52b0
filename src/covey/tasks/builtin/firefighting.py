from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.sim import particles
from covey.tasks import fields, shapes, steering, teams
from covey.tasks.builtin.particle_task import ParticleTask
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Actions, Moment, RobotRewards

WEAKEST, STRONGEST, DRAWS = 0.2, 0.3, 19
COVER_REWARD, DISTANCE_PENALTY = 0.5, 0.01
SPLITS = np.array([(0, 1, 1), (0, 0, 1), (1, 0, 1)])  # the expert's candidate assignments of robots to fires

TRAINING = [(1, 0.3), (2, 0.2), (3, 0.1)]  # acceleration, water
UNSEEN = [
    [(3.43, 0.09), (2.94, 0.21), (0.75, 0.42)],
    [(3.41, 0.09), (3.00, 0.21), (0.63, 0.48)],
    [(3.46, 0.05), (2.76, 0.25), (0.60, 0.44)],
    [(3.23, 0.08), (2.80, 0.23), (0.61, 0.50)],
    [(3.14, 0.09), (1.16, 0.21), (0.86, 0.47)],
    [(3.45, 0.06), (2.08, 0.24), (0.76, 0.46)],
    [(3.06, 0.08), (1.08, 0.22), (0.56, 0.48)],
    [(3.04, 0.07), (2.37, 0.23), (0.56, 0.45)],
    [(3.36, 0.09), (2.20, 0.21), (0.64, 0.49)],
    [(3.26, 0.09), (2.59, 0.21), (0.64, 0.47)],
]


class State(NamedTuple):
    fires: Float[Array, "2 2"]
    strengths: Float[Array, " 2"]  # a fire's strength is also its radius


def surplus(now: Moment[State]) -> Float[Array, " 2"]:
    """The water within each fire, less its strength."""
    within = steering.gaps(now.positions, now.state.fires) < now.state.strengths
    return (within * now.capabilities[:, 1:]).sum(axis=0) - now.state.strengths


@dataclass(frozen=True, kw_only=True)
class Firefighting(ParticleTask[State]):
    """Robots with different speeds and water tanks split up to bring enough water to two fires."""

    name = "firefighting"
    headline = "success"
    benchmark = Benchmark({"success": 0.92}, {"team": "unseen"})
    wears = (0,)

    robots: Annotated[int, Interval(ge=3, le=3)] = 3

    def lineup(self) -> teams.Team:
        return teams.Roster([TRAINING], shuffled=True)

    def unseen(self) -> teams.Team:
        return teams.Roster(UNSEEN)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        strength_key, place_key = jax.random.split(key)
        strengths = jax.random.uniform(strength_key, (2,), minval=WEAKEST, maxval=STRONGEST)
        places = jax.random.uniform(place_key, (1 + DRAWS, 2), minval=-1, maxval=1)
        second = (jnp.linalg.norm(places - places[0], axis=1) > strengths.sum()).argmax()
        return jnp.zeros((self.robots, 3)), State(jnp.stack([places[0], places[second]]), strengths)

    def stride(self, now: Moment[State]) -> Float[Array, " robots"]:
        return now.capabilities[:, 0]

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        spare, nearer = surplus(now), steering.gaps(now.positions, now.state.fires).min(axis=1)
        return now, jnp.where(spare >= 0, COVER_REWARD, spare).sum() - DISTANCE_PENALTY * nearer

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return self.motion(now) | {
            "fires": fields.offsets(now.state.fires - now.positions[:, None]),
            "strengths": fields.numbers(self.to_all(now.state.strengths), WEAKEST, STRONGEST),
        }

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (surplus(now) > 0).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": self.complete(now), "covered": (surplus(now) > 0).mean()}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        water = (np.eye(2)[SPLITS] * now.capabilities[:, 1:]).sum(axis=1)
        split = jnp.minimum(water - now.state.strengths, 0).sum(axis=1).argmax()
        return particles.towards(now.positions, now.state.fires[jnp.asarray(SPLITS)[split]])

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        colours = jnp.where(surplus(now)[:, None] > 0, shapes.SKY, shapes.ORANGE)
        return [
            shapes.discs(now.state.fires, now.state.strengths, colours, opacity=0.35),
            shapes.labels(now.state.fires + np.outer((1, 1), (0, STRONGEST + 0.05)), ["fire"] * 2, height=0.1),
            shapes.rings(now.positions, 0.05 + now.capabilities[:, 1] / 3, self.colours(now)),
        ]
