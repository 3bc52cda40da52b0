"""What an episode carries from one time step to the next, and what a time step gives back."""

from enum import IntEnum
from typing import NamedTuple

import jax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.env import radio
from covey.env.signals import Signals
from covey.sim.disturbances import DisturbanceState
from covey.sim.dynamics import Readings
from covey.sim.noise import Seed, random_word
from covey.sim.safety import Safety
from covey.tasks.task import Moment


class Stream(IntEnum):
    """The world's draws at a time step. They are numbered far beyond any key that a task splits from the same one."""

    EPISODE_NOISE, STEP_NOISE, POSES, SENSORS, RADIO, WEAR, ACTOR, TEAM_SIZE, FIGURES = range(2**30, 2**30 + 9)


class Substeps(NamedTuple):
    """Where an episode stands, if its robots act several times in a time step."""

    steps: Int[Array, ""]  # actions taken in the episode
    poses: Float[Array, "robots 3"]  # when the task's rules were last applied


class EnvState(NamedTuple):
    now: Moment
    time: Int[Array, ""]  # time steps made
    safety: Safety
    key: PRNGKeyArray
    completed: Int[Array, ""]  # the time step at which the job was first done; 0 until then
    disturbance: DisturbanceState | None  # this and the rest are empty unless their settings are on
    readings: Readings
    inbox: radio.Inbox | None
    substeps: Substeps | None = None
    returns: Float[Array, " robots"] | None = None  # each robot's so far, if the task has sides
    # The action mask that `reset` or `step` last returned. It cannot be worked out again, because wear has acted since.
    allowed: Bool[Array, "robots moves"] | None = None
    signals: Signals | None = None  # the task's, after the last time step
    totals: Signals | None = None  # of those that are summed

    @property
    def steps(self) -> Int[Array, ""]:
        return self.substeps.steps if self.substeps else self.time

    def draw(self, stream: Stream) -> PRNGKeyArray:
        count = self.steps if stream in (Stream.SENSORS, Stream.ACTOR) else self.time  # others: once a time step
        return jax.random.fold_in(jax.random.fold_in(self.key, count), int(stream))

    def seed(self, stream: Stream) -> Seed:
        """The seed of a stream whose noise comes from a hash, and not from a JAX key."""
        words = jax.random.key_data(self.key)
        return random_word(random_word(words[0], self.steps) ^ words[-1], int(stream))

    def counted(self) -> "EnvState":
        """The same state with its count of steps increased, for the draws of the next one."""
        if self.substeps:
            return self._replace(substeps=self.substeps._replace(steps=self.steps + 1))
        return self._replace(time=self.time + 1)


class Step(NamedTuple):
    """What an environment returns at the start of an episode and after each time step.

    Attributes:
        observation: Floats, `[robots, size]`. Each row is a robot's flat observation, in JaxRobotarium's order, with
            any sensor readings and radio links before the capabilities. At the end of an episode it is the true last
            observation.
        reward: Each robot's reward, `[robots]`.
        terminated: A boolean scalar: whether the task's rules have ended the episode.
        truncated: A boolean scalar: whether the episode has reached its time limit without terminating.
        metrics: The episode's metrics so far, as float scalars by name. A task that can be completed has `makespan`,
            the number of time steps until it was completed, or so far if it has not been.
        safety: The episode's safety counts so far, as integer scalars. `too_close` (pairs of robots), `outside` (robots
            outside the arena, or touching its walls), `guarded` (robots that the guard braked) and `touching` (robots
            that touched a solid) are summed over ticks. `touching` is `None` in a task without solids.
            `invalid_actions` is summed over time steps.
    """

    observation: Float[Array, "robots size"]
    reward: Float[Array, " robots"]
    terminated: Bool[Array, ""]
    truncated: Bool[Array, ""]
    metrics: dict[str, Float[Array, ""]]
    safety: Safety
