"""Any task as a PettingZoo parallel environment."""

from collections import deque
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8, UInt32

from covey.api import process
from covey.config.registry import ClassLike
from covey.env import Env, EnvState, Step, masks
from covey.env.checks import require_allowed_action
from covey.errors import CoveyError, require_extra, require_known
from covey.reporting.canvas import Canvas
from covey.reporting.formats import TRAIL_TICKS

require_extra("pettingzoo", "pettingzoo")

from gymnasium import spaces
from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]
RENDER_MODES = ["rgb_array", "human"]
FRAMES_PER_SECOND = 5


def parallel_env(task: ClassLike, *, render_mode: str | None = None, **options: Any) -> "PettingZooEnv":
    """Make a task into a PettingZoo `ParallelEnv`. This needs the extra `pettingzoo`.

    Args:
        task: A task's name, a Python file or a class.
        render_mode: With `"rgb_array"`, `render` returns a `uint8` image `[height, width, 3]`. With `"human"`, each
            time step is drawn in a Matplotlib window.
        **options: The keywords of `covey.make`: the task's settings, and `world`.

    Returns:
        The environment. Its agents are `agent_0`, `agent_1` and so on. Each gets its flat observation, without Covey's
        features. Actions are `Discrete(5)`, or a `Box` of two numbers if they are continuous.
    """
    return PettingZooEnv(process.make_for_adapter(task, **options), render_mode)


class PettingZooEnv(ParallelEnv):
    """A task as a PettingZoo `ParallelEnv`. It steps one environment in each call, so it is far slower than Covey's own
    training.

    The seed of `reset` fixes the episode, with all its noise, and the episodes that follow it. Each agent's info holds
    the team's metrics so far, the safety counts, and `action_mask` if the task has one. `state()` joins every robot's
    observation end to end. An action that is masked or outside its space is refused, except that a continuous one is
    clipped.

    Attributes:
        sides: The agents on each side, by the side's name. It is empty in a cooperative task.
    """

    metadata: ClassVar = {"name": "covey", "render_modes": RENDER_MODES, "render_fps": FRAMES_PER_SECOND}  # pyright: ignore

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        if render_mode is not None:
            require_known("render_mode", render_mode, RENDER_MODES)
        self.env, self.render_mode = env, render_mode
        self.possible_agents, self.agents = [f"agent_{robot}" for robot in range(env.robots)], []
        self.sides = {side: [self.possible_agents[robot] for robot in rows] for side, rows in env.sides.items()}
        self.action_spaces = {
            agent: spaces.Box(-1, 1, (2,)) if env.world.continuous else spaces.Discrete(env.action_space.moves.shape[0])
            for agent in self.possible_agents
        }
        self.observation_spaces = {x: spaces.Box(-np.inf, np.inf, (env.layout.size,)) for x in self.possible_agents}
        self.state_space = spaces.Box(-np.inf, np.inf, (env.robots * env.layout.size,))
        self._rng, self._trail = np.random.default_rng(), deque(maxlen=TRAIL_TICKS + 1)
        self._latest: tuple[EnvState, Step] | None = None
        self._canvas: Canvas | None = None
        self._window, self._episode_return = None, 0.0

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[ByAgent, ByAgent]:
        """A seed fixes this episode and those that follow it."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        state, step = _reset(self.env, self._rng.integers(2**32, size=2, dtype=np.uint32))
        self.agents, self._episode_return = list(self.possible_agents), 0.0
        self._trail.clear()
        step = self._arrive(state, step, np.asarray(state.now.poses)[None])
        return self._by_agent(np.array(step.observation)), self._infos(step)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise CoveyError("No episode is under way. Call reset first.")
        step = self._arrive(*_step(self.env, self._current()[0], self._team(actions), self.render_mode is not None))
        if step.terminated or step.truncated:
            self.agents = []
        return (
            self._by_agent(np.array(step.observation)),
            self._by_agent(step.reward.tolist()),
            dict.fromkeys(self.possible_agents, bool(step.terminated)),
            dict.fromkeys(self.possible_agents, bool(step.truncated)),
            self._infos(step),
        )

    def state(self) -> Float[np.ndarray, " size"]:
        """Every robot's observation, in order."""
        return np.array(self._current()[1].observation).ravel()

    def render(self) -> UInt8[np.ndarray, "height width 3"] | None:
        if self.render_mode is None:
            raise CoveyError('To draw, make the environment with render_mode="rgb_array" or "human".')
        (state, step), task = self._current(), self.env.task
        self._canvas = self._canvas or Canvas(task, state.now)
        tick, score = int(state.time) * task.ticks, step.metrics[task.headline]
        self._canvas.draw(state.now, np.array(self._trail), TRAIL_TICKS, tick, score, self._episode_return)
        frame = np.array(self._canvas.image())
        return frame if self.render_mode == "rgb_array" else self._display(frame)

    def close(self) -> None:
        if self._window:
            import matplotlib.pyplot as plt

            plt.close(self._window.get_figure(root=True))
        self._canvas = self._window = None

    def __getstate__(self) -> dict[str, Any]:
        """Vectorising wrappers copy an environment by pickling it."""
        return vars(self) | {"_canvas": None, "_window": None}

    def _current(self) -> tuple[EnvState, Step]:
        if self._latest is None:
            raise CoveyError("No episode is under way. Call reset first.")
        return self._latest

    def _team(self, actions: ByAgent) -> np.ndarray:
        """Compiled code cannot check a value, so it is checked here."""
        continuous, wanted = self.env.world.continuous, self.env.action_space.spec
        allowed = masks.allowed(self.env.layout, self._current()[1].observation)
        for robot, agent in enumerate(self.agents):
            action = np.asarray(actions.get(agent, np.nan))
            if not (
                action.shape == (2,) and np.isfinite(action).all() if continuous else action in self.action_space(agent)
            ):
                raise CoveyError(f"{agent} needs an action in {self.action_space(agent)}, not {actions.get(agent)!r}.")
            if allowed is not None and not allowed[robot, action]:
                raise CoveyError(
                    f"{agent} needs an action that the action_mask of its info allows, one of "
                    f"{np.flatnonzero(allowed[robot]).tolist()}, not {action}."
                )
        return np.array([actions[agent] for agent in self.agents], wanted.dtype)

    def _arrive(self, state: EnvState, step: Step, path: Float[Array, "ticks robots 3"] | np.ndarray | None) -> Step:
        step = jax.tree.map(np.asarray, step)
        self._latest, self._episode_return = (state, step), self._episode_return + float(step.reward.mean())
        require_allowed_action(self.env, step)
        if path is not None:
            self._trail.extend(np.asarray(path))
        if self.render_mode == "human":
            self.render()
        return step

    def _display(self, frame: UInt8[np.ndarray, "height width 3"]) -> None:
        import matplotlib.pyplot as plt

        if self._window is None:
            height, width, _ = frame.shape
            self._window = plt.figure(figsize=(width / 100, height / 100), dpi=100).figimage(frame)
        self._window.set_data(frame)
        plt.pause(1 / FRAMES_PER_SECOND)

    def _by_agent(self, rows: Any) -> ByAgent:
        return dict(zip(self.possible_agents, rows, strict=True))

    def _infos(self, step: Step) -> ByAgent:
        figures = {name: value.item() for name, value in (step.safety.counts | step.metrics).items()}
        if (allowed := masks.allowed(self.env.layout, step.observation)) is None:
            return {agent: dict(figures) for agent in self.possible_agents}
        # Gymnasium's `Discrete.sample` takes a mask of int8.
        return self._by_agent([figures | {"action_mask": row.astype(np.int8)} for row in allowed])


@jax.jit
def _reset(env: Env, key_data: UInt32[Array, " 2"]) -> tuple[EnvState, Step]:
    return env.reset(jax.random.wrap_key_data(key_data))


@partial(jax.jit, static_argnums=3)
def _step(env: Env, state: EnvState, actions: Array, record: bool) -> tuple[EnvState, Step, Array | None]:
    motion = env.simulate(state, actions, record)
    return *env.finish_step(state, actions, motion), motion.path if record else None
