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

ZONES, RADIUS = np.array([(-0.5, 0.5), (0.5, 0.5), (0, -0.5)]), 0.3  # the two deposits, then the drop-off
MATERIAL_COLOURS = np.array([shapes.ORANGE, shapes.BLUE])
ACCELERATION = 3.0
LOAD_REWARD, DELIVERY_REWARD, DONE_REWARD, TIME_PENALTY = 2.5, 10.0, 0.2, 0.1

# Each digit is a robot's capacity for the first material, in tenths. Its two capacities add up to 0.5.
_TENTHS = ["1235", "2345", "0135", "0124", "0125", "1345", "0245", "0235", "0145", "1245"]
TRAINING = [[(int(digit) / 10, (5 - int(digit)) / 10) for digit in team] for team in _TENTHS]
UNSEEN = [
    [(0.72, 0.28), (0.98, 0.02), (0.17, 0.83), (0.12, 0.13)],
    [(0.63, 0.37), (0.88, 0.12), (0.56, 0.44), (0.17, 0.08)],
    [(0.04, 0.96), (0.24, 0.76), (0.29, 0.71), (0.25, 0.00)],
    [(0.01, 0.99), (0.56, 0.44), (0.18, 0.82), (0.05, 0.20)],
    [(0.26, 0.74), (0.65, 0.35), (0.95, 0.05), (0.16, 0.09)],
    [(0.37, 0.63), (0.52, 0.48), (0.77, 0.23), (0.04, 0.21)],
    [(0.41, 0.59), (0.96, 0.04), (0.12, 0.88), (0.05, 0.20)],
    [(0.86, 0.14), (0.97, 0.03), (0.38, 0.62), (0.12, 0.13)],
    [(0.68, 0.32), (0.87, 0.13), (0.73, 0.27), (0.15, 0.10)],
    [(0.40, 0.60), (0.41, 0.59), (0.54, 0.46), (0.02, 0.23)],
]


class State(NamedTuple):
    payloads: Float[Array, "robots 2"]
    balances: Float[Array, " 2"]  # negative while a quota is open


@dataclass(frozen=True, kw_only=True)
class Mining(ParticleTask[State]):
    """Robots with different capacities for two materials fill a quota of each."""

    name = "mining"
    headline = "success"
    benchmark = Benchmark({"success": 0.88}, {"team": "unseen"})
    wears = (0, 1)

    robots: Annotated[int, Interval(ge=4, le=12)] = 4  # the expert tries every way to split the team

    def lineup(self) -> teams.Team:
        return teams.Roster(TRAINING)

    def unseen(self) -> teams.Team:
        return teams.Roster(UNSEEN)

    def start(self, key: PRNGKeyArray) -> tuple[Float[Array, "robots 3"], State]:
        quotas = self.robots * jax.random.uniform(key, (2,), minval=0.125, maxval=0.25)
        return jnp.zeros((self.robots, 3)), State(jnp.zeros((self.robots, 2)), -quotas)

    def stride(self, now: Moment[State]) -> float:
        return ACCELERATION

    def advance(self, now: Moment[State], actions: Actions, key: PRNGKeyArray) -> tuple[Moment[State], RobotRewards]:
        (payloads, balances), within = now.state, steering.gaps(now.positions, ZONES) <= RADIUS
        loads = (within[:, :2] & ~payloads.any(axis=1, keepdims=True)) * now.capabilities
        deliveries = (within[:, 2:] & (balances < 0)) * payloads  # once its quota is met, a load stays on for good
        balances = jnp.minimum(balances, 0) + deliveries.sum(axis=0)
        reward = LOAD_REWARD * loads.any(axis=1) + DELIVERY_REWARD * deliveries.any(axis=1)
        state = State(payloads + loads - deliveries, balances)
        return now._replace(state=state), reward + jnp.where((balances >= 0).all(), DONE_REWARD, -TIME_PENALTY)

    def observe(self, now: Moment[State]) -> dict[str, fields.Field]:
        return self.motion(now) | {
            "zones": fields.offsets(jnp.asarray(ZONES) - now.positions[:, None]),
            "balances": fields.numbers(self.to_all(now.state.balances), -1, 0),
            "payload": fields.amounts(now.state.payloads, 0.25),
        }

    def complete(self, now: Moment[State]) -> Bool[Array, ""]:
        return (now.state.balances >= 0).all()

    def metrics(self, now: Moment[State]) -> dict[str, Array]:
        return {"success": self.complete(now)}

    def expert(self, now: Moment[State]) -> Int[Array, " robots"]:
        splits = np.arange(2**self.robots)[:, None] >> np.arange(self.robots) & 1  # a material for each robot
        assigned = (np.eye(2)[splits] * now.capabilities).sum(axis=1)
        material = jnp.asarray(splits)[jnp.minimum(assigned, -now.state.balances).sum(axis=1).argmax()]
        zone = jnp.where(now.state.payloads.any(axis=1), 2, material)
        return particles.towards(now.positions, jnp.asarray(ZONES)[zone] / 2)  # as published, this relies on overshoot

    def scene(self, now: Moment[State]) -> list[shapes.Shapes]:
        (payloads, balances), colours = now.state, np.vstack([MATERIAL_COLOURS, shapes.PURPLE])
        wanted = jnp.ceil(-100 * jnp.minimum(balances, 0))  # in hundredths
        carried = jnp.asarray(MATERIAL_COLOURS)[payloads.argmax(axis=1)]
        return [
            shapes.discs(ZONES, RADIUS, colours, opacity=0.22),
            shapes.labels(np.array([(0, -0.9), (0, 0.95)]), ["drop off", "still wanted"], height=0.1),
            shapes.numerals(ZONES[:2] * (1, 1.9), wanted, digits=3, height=0.12),
            shapes.discs(now.positions, 0.08 + 0.1 * payloads.sum(axis=1), carried, opacity=0.6 * payloads.any(axis=1)),
        ]
