"""Many environments of any task, stepped together on NumPy or PyTorch arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from covey import compiler
from covey.adapters.packing import Packing
from covey.algorithms.rollout import MAX_ENVS
from covey.api import process
from covey.config.registry import ClassLike
from covey.env import Env, EnvState, Step, masks, signals
from covey.env.checks import empty_mask_message
from covey.errors import CoveyError, require_extra, require_known, require_whole
from covey.evaluation.episodes import MAX_SEED
from covey.nets import inputs
from covey.nets.distributions import distribution_of
from covey.nets.features import History
from covey.nets.networks import NetSettings
from covey.training import shards

STREAM = 2  # training and evaluation draw their episodes from others

Packed = dict[str, Array]


class VectorStep(NamedTuple):
    """What `reset` and `step` return. Every array has a first axis of environments, and the shapes below follow it.

    Attributes:
        observation: `[robots, size]`, on which to act next. If an episode has ended, it is the first of the next one.
        reward: `[robots]`.
        terminated: `[]`, whether the task's rules ended the episode.
        truncated: `[]`, whether the episode reached its time limit.
        final_observation: `[robots, size]`, the true observation after this time step, even if its episode has ended.
        action_mask: `[robots, moves]`, the moves that may be taken next, or `None` if the task masks none.
        state: `[robots, size]`, the task's privileged state at `observation`, or `None` if it has none.
        signals: The task's signals after this time step, by name, each `[robots, ...]`.
        metrics: The episode's metrics and safety counts up to the end of this time step, by name, each `[]`.
    """

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    final_observation: Any
    action_mask: Any
    state: Any
    signals: dict[str, Any]
    metrics: dict[str, Any]


class _Slot(NamedTuple):
    """One environment, between two calls."""

    key: PRNGKeyArray  # of its next episode
    state: EnvState
    history: History
    shown: VectorStep


def make(
    task: ClassLike,
    envs: int = 256,
    *,
    seed: int = 0,
    features: bool = False,
    arrays: Literal["numpy", "torch"] = "numpy",
    **options: Any,
) -> "VectorEnv":
    """Make a batch of environments that restart by themselves.

    Args:
        task: A task's name, a Python file or a class.
        envs: The number of environments.
        seed: Decides every episode, until `reset` is given another.
        features: Whether an observation is Covey's features, as its own networks read them, and not the flat one.
        arrays: The library whose arrays are returned. PyTorch's are on the CPU.
        **options: The keywords of `covey.make`: the task's settings, and `world`.
    """
    return VectorEnv(process.make(task, **options), envs, seed, features, arrays)


class VectorEnv:
    """A batch of environments. An episode that ends is followed by a new one within the same call of `step`.

    Attributes:
        env: One environment, as `covey.make` returns it.
        envs: The number of environments.
        robots: The number of robots in each.
        observation_size: The length of one robot's observation.
        moves: The number of discrete actions, or `None` if an action is two numbers from -1 to 1.
        sides: The indices of each side's robots, by the side's name. It is empty in a cooperative task.
    """

    def __init__(self, env: Env, envs: int, seed: int, features: bool, arrays: str) -> None:
        require_whole("The number of environments", envs, 1, MAX_ENVS)
        require_whole("The seed", seed, 0, MAX_SEED)
        require_known("kind of arrays", arrays, ("numpy", "torch"))
        self.env, self.envs, self.robots, self.sides = env, envs, env.robots, env.sides
        self.moves = None if env.world.continuous else len(env.action_space.moves)
        self._convert, self._net = _converter(arrays), NetSettings() if features else None
        self._mesh, self._seed = shards.mesh_for(envs), seed
        self._slots = Packing(jax.eval_shape(self._new_episode, jax.random.key(0)))
        self._steps = Packing(self._slots.example.shown, np.float32)
        self.observation_size: int = self._steps.example.observation.shape[-1]
        self._start, self._reset, self._step = map(self._compiled, (self._started, self._restarted, self._stepped))
        self._packed = self._mask = None

    def reset(self, seed: int | None = None, where: Any = None) -> VectorStep:
        """Start new episodes, which a new environment needs once.

        Args:
            seed: Decides every episode from now on. Without it, the environments go on to their next episodes.
            where: Booleans `[envs]`, to restart only some. The others repeat what they last returned.
        """
        if where is not None and (seed is not None or np.shape(where) != (self.envs,)):
            raise CoveyError(f"`where` takes one boolean for each of the {self.envs:,} environments, and no seed.")
        if seed is not None or self._packed is None:
            require_whole("The seed", seed := self._seed if seed is None else seed, 0, MAX_SEED)
            return self._arrive(*self._start(np.full(self.envs, seed, np.int32), np.arange(self.envs, dtype=np.int32)))
        chosen = np.ones(self.envs, bool) if where is None else np.asarray(where, bool)
        return self._arrive(*self._reset(self._packed, chosen))

    def step(self, actions: Any) -> VectorStep:
        """Advance every environment by one time step.

        Args:
            actions: Integers `[envs, robots]`, or floats `[envs, robots, 2]`, which are clipped from -1 to 1. An action
                that is masked, not finite or not one of the moves is refused, and no environment changes.
        """
        if self._packed is None:
            raise CoveyError("No episode is under way. Call reset first.")
        return self._arrive(*self._step(self._packed, self._checked(actions)))

    def blank(self) -> VectorStep:
        """Return zeros with the shapes and types that `reset` and `step` return."""
        return self._convert(jax.tree.map(lambda x: np.zeros((self.envs, *x.shape), x.dtype), self._steps.example))

    def _checked(self, given: Any) -> np.ndarray:
        actions, spec = (
            np.asarray(given.detach().cpu() if hasattr(given, "detach") else given),
            self.env.action_space.spec,
        )
        if actions.shape != (self.envs, *spec.shape) or actions.dtype.kind not in ("iu" if self.moves else "iuf"):
            raise CoveyError(
                f"step takes {'integers' if self.moves else 'floats'} {[self.envs, *spec.shape]}, not "
                f"{actions.dtype.name}{list(actions.shape)}."
            )
        valid = (actions >= 0) & (actions < self.moves) if self.moves else np.isfinite(actions).all(axis=-1)
        if self._mask is not None and valid.all():
            if not self._mask.any(axis=-1).all():
                raise CoveyError(empty_mask_message(self.env))
            valid = np.take_along_axis(self._mask, actions[..., None], axis=-1)[..., 0]
        if not valid.all():
            env, robot = np.argwhere(~valid)[0]
            wanted = f"an unmasked move from 0 to {self.moves - 1}" if self.moves else "two finite numbers"
            raise CoveyError(f"Robot {robot} of environment {env} needs {wanted}, not {actions[env, robot]}.")
        return actions.astype(spec.dtype) if self.moves else actions.clip(-1, 1).astype(spec.dtype)

    def _arrive(self, packed: Packed, shown: Packed) -> VectorStep:
        step = self._steps.unpack({name: np.asarray(x) for name, x in shown.items()}, self.envs, self._mesh.size)
        self._packed, self._mask = packed, None if step.action_mask is None else step.action_mask.copy()
        return self._convert(step)

    def _compiled(self, function: Callable[..., _Slot]) -> Callable[..., tuple[Packed, Packed]]:
        @jax.shard_map(mesh=self._mesh, in_specs=shards.SPLIT, out_specs=shards.SPLIT, check_vma=False)
        def packed(*arguments: Any) -> tuple[Packed, Packed]:
            slots = function(*arguments)
            return self._slots.pack(slots), self._steps.pack(slots.shown)

        return compiler.jit(packed, in_shardings=NamedSharding(self._mesh, shards.SPLIT))

    def _started(self, seeds: Int[Array, " envs"], numbers: Int[Array, " envs"]) -> _Slot:
        root = jax.random.fold_in(jax.random.key(seeds[0]), STREAM)
        return jax.vmap(lambda number: self._new_episode(jax.random.fold_in(root, number)))(numbers)

    def _restarted(self, packed: Packed, chosen: Bool[Array, " envs"]) -> _Slot:
        return self._with_new_episodes(self._slots.unpack(packed, len(chosen)), chosen)

    def _stepped(self, packed: Packed, actions: Array) -> _Slot:
        def step(slot: _Slot, actions: Array) -> _Slot:
            return self._slot(slot.key, slot.history._replace(action=actions), *self.env.step(slot.state, actions))

        slots = jax.vmap(step)(self._slots.unpack(packed, len(actions)), actions)
        over = slots.shown.terminated | slots.shown.truncated
        after = jax.lax.cond(over.any(), partial(self._with_new_episodes, slots, over), lambda: slots)
        following = {name: getattr(after.shown, name) for name in ("observation", "action_mask", "state")}
        return after._replace(shown=slots.shown._replace(**following))

    def _with_new_episodes(self, slots: _Slot, chosen: Bool[Array, " envs"]) -> _Slot:
        return jax.tree.map(partial(jax.vmap(jax.lax.select), chosen), jax.vmap(self._new_episode)(slots.key), slots)

    def _new_episode(self, key: PRNGKeyArray) -> _Slot:
        key, own = jax.random.split(key)
        return self._slot(key, History.start(distribution_of(self.env), (self.robots,)), *self.env.reset(own))

    def _slot(self, key: PRNGKeyArray, history: History, state: EnvState, step: Step) -> _Slot:
        env, seen = self.env, step.observation
        if self._net:
            history, columns = inputs.read(env, env, self._net, history, seen)
            seen = columns.joined()
        mask, privileged = masks.allowed(env.layout, step.observation), signals.privileged_state(env.task, state.now)
        figures = step.signals, step.safety.counts | step.metrics
        shown = VectorStep(seen, step.reward, step.terminated, step.truncated, seen, mask, privileged, *figures)
        return _Slot(key, state, history, shown)


def _converter(arrays: str) -> Callable[[VectorStep], VectorStep]:
    if arrays == "numpy":
        return lambda step: step
    require_extra("torch", "torchrl")
    import torch  # pyright: ignore[reportMissingImports]

    return partial(jax.tree.map, torch.from_numpy)
