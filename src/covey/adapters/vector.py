"""Many environments of any task, stepped together on NumPy or PyTorch arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from covey import compiler
from covey.algorithms.rollout import MAX_ENVS, where_envs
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
from covey.training.loop import is_key, plain_array

STREAM = 2  # training and evaluation draw their episodes from others

Leaves = list[Array]  # of a batch of `_Slot`s, with keys as plain integers, which a call handles far more quickly


class VectorStep(NamedTuple):
    """What `reset` and `step` return. Every array has a first axis of environments, and the shapes below follow it.

    Later calls leave them as they are. NumPy's arrays are read-only, because they are not copied.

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
    history: History | None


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
        self._slot, self._shown = jax.eval_shape(self._new_episode, jax.random.key(0))
        self.observation_size: int = self._shown.observation.shape[-1]
        self._start, self._reset = compiler.jit(self._started), compiler.jit(self._restarted)
        self._step = compiler.jit(self._stepped, donate_argnums=0)
        self._spec, self._seed = env.action_space.spec, seed
        self._leaves: Leaves = []
        self._last: Any = None  # the `VectorStep` of JAX's arrays that was last computed

    def reset(self, seed: int | None = None, where: Any = None) -> VectorStep:
        """Start new episodes, which a new environment needs once.

        Args:
            seed: Decides every episode from now on. Without it, the environments go on to their next episodes.
            where: Booleans `[envs]`, to restart only some. The others carry on from where they are.
        """
        if where is not None and (seed is not None or np.shape(where) != (self.envs,)):
            raise CoveyError(f"`where` takes one boolean for each of the {self.envs:,} environments, and no seed.")
        if seed is not None or not self._leaves:
            require_whole("The seed", seed := self._seed if seed is None else seed, 0, MAX_SEED)
            self._leaves, self._last = self._start(np.int32(seed))
        else:
            chosen = np.ones(self.envs, bool) if where is None else np.asarray(where, bool)
            self._leaves, self._last = self._reset(self._leaves, self._last, chosen)
        return self._convert(self._fetched())

    def step(self, actions: Any) -> VectorStep:
        """Advance every environment by one time step.

        Args:
            actions: Integers `[envs, robots]`, or floats `[envs, robots, 2]`, which are clipped from -1 to 1. An action
                that is masked, not finite or not one of the moves is refused, and no environment changes.
        """
        if not self._leaves:
            raise CoveyError("No episode is under way. Call reset first.")
        self._leaves, self._last = self._step(self._leaves, self._checked(actions))
        step = self._fetched()
        if (over := step.terminated | step.truncated).any():
            self._leaves, self._last = self._reset(self._leaves, self._last, over)
            following = self._fetched()
            step = step._replace(**{name: getattr(following, name) for name in ("observation", "action_mask", "state")})
        return self._convert(step)

    def blank(self) -> VectorStep:
        """Return zeros with the shapes and types that `reset` and `step` return."""
        return self._convert(_with_final(jax.tree.map(lambda x: np.zeros((self.envs, *x.shape), x.dtype), self._shown)))

    def _checked(self, given: Any) -> np.ndarray:
        actions, spec = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given), self._spec
        if actions.shape != (self.envs, *spec.shape) or actions.dtype.kind not in ("iu" if self.moves else "iuf"):
            raise CoveyError(
                f"step takes {'integers' if self.moves else 'floats'} {[self.envs, *spec.shape]}, not "
                f"{actions.dtype.name}{list(actions.shape)}."
            )
        valid = (actions >= 0) & (actions < self.moves) if self.moves else np.isfinite(actions).all(axis=-1)
        if self._last.action_mask is not None and valid.all():
            if not (mask := np.asarray(self._last.action_mask)).any(axis=-1).all():
                raise CoveyError(empty_mask_message(self.env))
            valid = np.take_along_axis(mask, actions[..., None], axis=-1)[..., 0]
        if not valid.all():
            env, robot = np.argwhere(~valid)[0]
            wanted = f"an unmasked move from 0 to {self.moves - 1}" if self.moves else "two finite numbers"
            raise CoveyError(f"Robot {robot} of environment {env} needs {wanted}, not {actions[env, robot]}.")
        return actions.astype(spec.dtype) if self.moves else actions.clip(-1, 1).astype(spec.dtype)

    def _fetched(self) -> VectorStep:
        return _with_final(jax.tree.map(np.asarray, self._last))

    def _started(self, seed: Int[Array, ""]) -> tuple[Leaves, VectorStep]:
        root = jax.random.fold_in(jax.random.key(seed), STREAM)
        slots, shown = jax.vmap(lambda x: self._new_episode(jax.random.fold_in(root, x)))(np.arange(self.envs))
        return _leaves(slots), shown

    def _restarted(self, leaves: Leaves, last: VectorStep, chosen: Bool[Array, " envs"]) -> tuple[Leaves, VectorStep]:
        slots, shown = jax.vmap(self._new_episode)(self._slots(leaves).key)
        return where_envs(chosen, (_leaves(slots), shown), (leaves, last))

    def _stepped(self, leaves: Leaves, actions: Array) -> tuple[Leaves, VectorStep]:
        def step(slot: _Slot, actions: Array) -> tuple[_Slot, VectorStep]:
            history = slot.history and slot.history._replace(action=actions)
            return self._observed(slot.key, history, *self.env.step(slot.state, actions))

        slots, shown = jax.vmap(step)(self._slots(leaves), actions)
        return _leaves(slots), shown

    def _new_episode(self, key: PRNGKeyArray) -> tuple[_Slot, VectorStep]:
        key, own = jax.random.split(key)
        history = self._net and History.start(distribution_of(self.env), (self.robots,))
        return self._observed(key, history, *self.env.reset(own))

    def _observed(self, key: PRNGKeyArray, history: Any, state: EnvState, step: Step) -> tuple[_Slot, VectorStep]:
        env, seen = self.env, step.observation
        if self._net:
            history, columns = inputs.read(env, env, self._net, history, seen)
            seen = columns.joined()
        mask, privileged = masks.allowed(env.layout, step.observation), signals.privileged_state(env.task, state.now)
        figures = env.signals(state), step.safety.counts | step.metrics
        shown = VectorStep(seen, step.reward, step.terminated, step.truncated, None, mask, privileged, *figures)
        return _Slot(key, state, history), shown

    def _slots(self, leaves: Leaves) -> _Slot:
        like, structure = jax.tree.flatten(self._slot)
        return structure.unflatten(
            jax.random.wrap_key_data(x) if is_key(y) else x for x, y in zip(leaves, like, strict=True)
        )


def _leaves(slots: _Slot) -> Leaves:
    return [plain_array(x) for x in jax.tree.leaves(slots)]


def _with_final(step: VectorStep) -> VectorStep:
    return step._replace(final_observation=step.observation)


def _converter(arrays: str) -> Callable[[VectorStep], VectorStep]:
    if arrays == "numpy":
        return lambda step: step
    require_extra("torch", "torchrl")
    import torch  # pyright: ignore[reportMissingImports]

    return partial(jax.tree.map, lambda x: torch.from_numpy(x.copy()))
