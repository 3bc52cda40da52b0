"""Starting an episode, and taking it through a decision."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Shaped
from numpy.random import Generator

from covey.env import continuous, sensing
from covey.env.perception import Perception
from covey.env.precision import full_precision
from covey.env.state import EnvState, Step, Stream
from covey.errors import CoveyError
from covey.sim.robotarium import kernel as native
from covey.sim.robotarium.disturbance import DisturbanceState
from covey.sim.robotarium.drive import Motion, drive
from covey.sim.robotarium.safety import Safety
from covey.sim.world import World
from covey.tasks.builtin.particle_task import ParticleTask
from covey.tasks.fields import Layout, flatten
from covey.tasks.task import Actions, Moment, Task

FOR_PARTICLES = ("kernel", "actions", "radio_range", "message_loss", "message_delay")
Poses = Float[Array, "robots 3"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Env:
    """`reset` and `step` are pure, and work under `jit`, `vmap` and `scan`."""

    task: Task
    world: World = field(default_factory=World)
    time_limit: int | None = None  # truncates episodes early, while the task's rules still read its own horizon

    def __post_init__(self) -> None:
        if self.task.on_wheels:
            return
        changed = [x.name for x in fields(World) if getattr(self.world, x.name) != x.default]
        unfit = [f"world.{name}" for name in changed if name not in FOR_PARTICLES]
        unfit += ["world.actions = velocity"] * (self.world.actions == "velocity")
        unfit += ["task.sensors"] * bool(set(self.task.sensors) - {"mates"})
        if unfit:
            raise CoveyError(
                f"The robots of {self.task.name} are particles, with no wheels or sensors. Remove {', '.join(unfit)}."
            )

    @property
    def kernel(self) -> str:
        return native.kernel(self.world) if self.task.on_wheels else "jax"

    @property
    def robots(self) -> int:
        return self.task.robots

    @property
    def horizon(self) -> int:
        return self.time_limit or self.task.horizon

    @cached_property
    def layout(self) -> Layout:
        """The observation's fields."""
        found = []
        jax.eval_shape(lambda: found.append(Layout.of(self._perception.known(self._start(jax.random.key(0))))))
        return found[0]

    @property
    def metric_names(self) -> list[str]:
        return list(jax.eval_shape(lambda: self.reset(jax.random.key(0)))[1].metrics)

    @property
    def action_shape(self) -> jax.ShapeDtypeStruct:
        shape, dtype = ((self.robots, 2), jnp.float32) if self.world.continuous else ((self.robots,), jnp.int32)
        return jax.ShapeDtypeStruct(shape, dtype)

    def random_actions(self, rng: Generator, *batch: int) -> Shaped[np.ndarray, "..."]:
        shape = (*batch, *self.action_shape.shape)
        drawn = rng.uniform(-1, 1, shape) if self.world.continuous else rng.integers(self.task.actions, size=shape)
        return drawn.astype(self.action_shape.dtype)

    @jax.jit
    def reset(self, key: PRNGKeyArray) -> tuple[EnvState, Step]:
        state = self._start(key)
        return state, self.report(state, jnp.zeros(()), jnp.asarray(False))

    @jax.jit
    def step(self, state: EnvState, actions: ArrayLike) -> tuple[EnvState, Step]:
        actions = jnp.asarray(actions)
        if self.world.continuous:
            wanted, fits = "two numbers from -1 to 1", actions.shape == (self.robots, 2)
        else:
            wanted, fits = (
                "one whole number",
                actions.shape == (self.robots,) and jnp.isdtype(actions.dtype, "integral"),
            )
        if not fits:
            raise CoveyError(
                f"step takes {wanted} for each of the {self.robots} robots, not {actions.dtype.name}"
                f"{list(actions.shape)}. For a batch of environments, use jax.vmap."
            )
        return self.finish_step(state, actions, self.simulate(state, actions))

    @full_precision
    def expert_actions(self, now: Moment) -> Actions:
        return continuous.expert_actions(self.task, self.world, now)

    def valid(self, actions: Actions) -> Bool[Array, "*batch robots"]:
        return continuous.valid(self.task, self.world, actions)

    @full_precision
    def targets(self, state: EnvState, actions: Actions) -> Float[Array, "robots 2"]:
        """What the controller is given for a decision. It is NaN for an invalid action, which stops that robot."""
        measured, bounded = self._perception.measured(state), continuous.bounded(self.task, self.world, actions)
        targets = continuous.targets(self.task, self.world, measured, bounded)
        return jnp.where(self.valid(actions)[:, None], targets, jnp.nan)

    def simulate(self, state: EnvState, actions: Actions, record: bool = False) -> Motion:
        """The first half of a step: the robots move. In an exported script, the testbed does this."""
        if isinstance(self.task, ParticleTask):
            poses = self.task.coast(state.now)
            return Motion(poses, Safety.clean(), poses[None] if record else None)
        ticks, record = self.task.ticks, record or sensing.needs_path(self.task)
        sample = state.disturbance and state.disturbance.sample(self.world, state.draw(Stream.STEP_NOISE), ticks)
        return drive(self.world, state.now.poses, self.targets(state, actions), ticks, record, sample)

    @full_precision
    def finish_step(self, state: EnvState, actions: Actions, motion: Motion) -> tuple[EnvState, Step]:
        """The second half, after a simulated drive."""
        path = jnp.concatenate([state.now.poses[None], motion.poses[None] if motion.path is None else motion.path])
        readings = self._perception.read(state._replace(time=state.time + 1), path)
        state = state._replace(disturbance=state.disturbance and state.disturbance._replace(sent=motion.sent))
        return self.apply_rules(state, actions, motion.poses, motion.safety, readings)

    @full_precision
    def apply_rules(
        self, state: EnvState, actions: Actions, poses: Poses, safety: Safety, readings: sensing.Readings | None = None
    ) -> tuple[EnvState, Step]:
        """The task judges where the robots ended up, and they hear from each other."""
        stopped = ~jnp.isfinite(self.targets(state, actions)).all(axis=1)
        safety = safety._replace(invalid_actions=stopped.sum(dtype=jnp.int32))
        # The key is derived, not split, so a task that draws nothing pays for nothing.
        key, actions = jax.random.fold_in(state.key, state.time), continuous.bounded(self.task, self.world, actions)
        now, reward = self._advance(self.task.react(state.now)._replace(poses=poses), actions, key)
        time, completed = state.time + 1, state.completed
        if (complete := self.task.complete(now)) is not None:
            completed = jnp.where(jnp.asarray(complete, bool) & (completed == 0), time, completed)
        state = state._replace(now=now, time=time, safety=state.safety.plus(safety), completed=completed)
        state = self._perception.exchange(state._replace(readings=readings or state.readings))
        # Wear acts on the next decision, and the observation after that one shows it.
        ended = jnp.asarray(self.task.ended(now), bool)
        return state._replace(now=self.task.worn(now, time, state.draw(Stream.WEAR))), self.report(state, reward, ended)

    @full_precision
    def placed(self, state: EnvState, poses: Poses, readings: sensing.Readings | None = None) -> EnvState:
        """An episode's first state, with the robots at rest at `poses`."""
        state = state._replace(now=state.now._replace(poses=poses), inbox=None)
        readings = readings or self._perception.read(state, jnp.stack([poses, poses]))
        return self._perception.exchange(state._replace(readings=readings))

    @full_precision
    def report(self, state: EnvState, reward: Float[Array, "*robots"], ended: Bool[Array, ""]) -> Step:
        metrics = self.task.metrics(state.now)
        if self.task.complete(state.now) is not None:
            metrics |= {"makespan": jnp.where(state.completed > 0, state.completed, state.time)}
        return Step(
            observation=flatten(self._perception.known(state)),
            reward=jnp.broadcast_to(jnp.asarray(reward, float), (self.robots,)),
            terminated=ended,
            truncated=(state.time >= self.horizon) & ~ended,
            metrics={name: jnp.asarray(value, float) for name, value in metrics.items()},
            safety=state.safety,
        )

    def _advance(self, now: Moment, actions: Actions, key: PRNGKeyArray) -> tuple[Moment, Float[Array, "*robots"]]:
        return self.task.advance(now, actions, key)

    @property
    def _perception(self) -> Perception:
        return Perception(self.task, self.world)

    @full_precision
    def _start(self, key: PRNGKeyArray) -> EnvState:
        team_key, task_key, key = jax.random.split(key, 3)
        poses, own = self.task.start(task_key)
        poses, own = jnp.asarray(poses, float), jax.tree.map(jnp.asarray, own)
        health = jnp.ones(self.robots) if self.task.wear != "none" and not self.task.wears else None
        now = Moment(poses, self.task.playing().draw(team_key, self.robots), own, health)
        state = EnvState(now, jnp.int32(0), Safety.clean(), key, jnp.int32(0), None, {}, None)
        if self.world.disturbed:
            state = state._replace(
                disturbance=DisturbanceState.draw(self.world, state.draw(Stream.EPISODE_NOISE), self.robots)
            )
        return self.placed(state, poses)
