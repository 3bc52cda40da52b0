"""A task in a world."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from covey.errors import CoveyError
from covey.sim import native
from covey.sim.drive import Drive, drive
from covey.sim.safety import Safety
from covey.sim.world import World
from covey.tasks.fields import Field, Layout, flatten
from covey.tasks.particle_task import ParticleTask
from covey.tasks.task import Moment, Task


class EnvState(NamedTuple):
    now: Moment
    time: Int[Array, ""]  # decisions made
    safety: Safety
    key: PRNGKeyArray
    completed: Int[Array, ""]  # the decision at which the job was first done; 0 until then


class Step(NamedTuple):
    observation: Float[Array, "robots size"]  # at an ending too: nothing resets by itself
    reward: Float[Array, " robots"]
    terminated: Bool[Array, ""]  # a true ending
    truncated: Bool[Array, ""]  # the time limit
    metrics: dict[str, Float[Array, ""]]
    safety: Safety  # like the metrics, the episode's so far


@jax.tree_util.register_static
@dataclass(frozen=True)
class Env:
    """`reset` and `step` are pure, and work under `jit`, `vmap` and `scan`."""

    task: Task
    world: World = field(default_factory=World)

    def __post_init__(self) -> None:
        if isinstance(self.task, ParticleTask) and replace(self.world, kernel=World.kernel) != World():
            raise CoveyError(f"The robots of {self.task.name} are particles, with no world settings. Remove those.")

    @property
    def kernel(self) -> str:
        return "jax" if isinstance(self.task, ParticleTask) else native.kernel(self.world)

    @property
    def robots(self) -> int:
        return self.task.robots

    @property
    def horizon(self) -> int:
        return self.task.horizon

    @cached_property
    def layout(self) -> Layout:
        """The observation's fields."""
        found = []
        jax.eval_shape(lambda: found.append(Layout.of(self._fields(self._start(jax.random.key(0)).now))))
        return found[0]

    @jax.jit
    def reset(self, key: PRNGKeyArray) -> tuple[EnvState, Step]:
        state = self._start(key)
        return state, self.report(state, jnp.zeros(()), jnp.asarray(False))

    @jax.jit
    def step(self, state: EnvState, actions: Int[ArrayLike, " robots"]) -> tuple[EnvState, Step]:
        actions = jnp.asarray(actions)
        if actions.shape != (self.robots,) or not jnp.issubdtype(actions.dtype, jnp.integer):
            raise CoveyError(
                f"step takes one whole number for each of the {self.robots} robots, not {actions.dtype.name}"
                f"{list(actions.shape)}. For a batch of environments, use jax.vmap."
            )
        driven = self.drive(state, actions)
        return self.settle(state, actions, driven.poses, driven.safety)

    def drive(self, state: EnvState, actions: Int[Array, " robots"], record: bool = False) -> Drive:
        """The first half of a step: the robots move. In an exported script, the testbed does this."""
        if isinstance(self.task, ParticleTask):
            poses = self.task.coast(state.now)
            return Drive(poses, Safety.clean(), poses[None] if record else None)
        return drive(self.world, state.now.poses, self.task.waypoints(state.now, actions), self.task.ticks, record)

    def settle(
        self, state: EnvState, actions: Int[Array, " robots"], poses: Float[Array, "robots 3"], safety: Safety
    ) -> tuple[EnvState, Step]:
        """The second half: the task judges where they ended up."""
        # The key is derived, not split, so a task that draws nothing pays for nothing.
        key = jax.random.fold_in(state.key, state.time)
        now, reward = self.task.advance(self.task.react(state.now)._replace(poses=poses), actions, key)
        time, completed = state.time + 1, state.completed
        if (complete := self.task.complete(now)) is not None:
            completed = jnp.where(complete & (completed == 0), time, completed)
        state = EnvState(now, time, state.safety.plus(safety), state.key, completed)
        # Wear acts on the next decision, and the observation after that one shows it.
        return state._replace(now=self.task.worn(now, time, key)), self.report(state, reward, self.task.ended(now))

    def report(self, state: EnvState, reward: Float[Array, "*robots"], ended: Bool[Array, ""]) -> Step:
        metrics = self.task.metrics(state.now)
        if self.task.complete(state.now) is not None:
            metrics |= {"makespan": jnp.where(state.completed > 0, state.completed, state.time)}
        return Step(
            observation=flatten(self._fields(state.now)),
            reward=jnp.broadcast_to(reward, (self.robots,)).astype(float),
            terminated=ended,
            truncated=(state.time >= self.horizon) & ~ended,
            metrics={name: value.astype(float) for name, value in metrics.items()},
            safety=state.safety,
        )

    def _start(self, key: PRNGKeyArray) -> EnvState:
        team_key, task_key, key = jax.random.split(key, 3)
        poses, state = self.task.start(task_key)
        vigour = jnp.ones(self.robots) if self.task.wear != "none" and not self.task.wears else None
        now = Moment(poses, self.task.playing().draw(team_key, self.robots), state, vigour)
        return EnvState(now, jnp.int32(0), Safety.clean(), key, jnp.int32(0))

    def _fields(self, now: Moment) -> dict[str, Field]:
        return self.task.observe(now) | self.task.lineup().show(now.capabilities, self.task.visibility, self.task.order)
