"""Any task as a JaxMARL `MultiAgentEnv`."""

from functools import partial, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from covey.api import process
from covey.config.registry import ClassLike
from covey.env import Env, EnvState
from covey.errors import CoveyError, require_extra

require_extra("jaxmarl", "jaxmarl")

from jaxmarl.environments.multi_agent_env import MultiAgentEnv
from jaxmarl.environments.spaces import Box, Discrete
from jaxmarl.wrappers.baselines import CTRolloutManager

ByAgent = dict[str, Array]


class State(NamedTuple):
    """It keeps the observation, because the episode's state already holds the wear that acts on the next time step."""

    episode: EnvState
    observation: Float[Array, "robots size"]

    @property
    def time(self) -> Int[Array, ""]:
        return self.episode.time


class Unbounded(Box):
    def __init__(self, size: int) -> None:
        super().__init__(-jnp.inf, jnp.inf, (size,))

    def sample(self, rng: PRNGKeyArray) -> Float[Array, " size"]:
        """Normal, as in Gymnasium. A uniform draw between infinities is NaN."""
        return jax.random.normal(rng, self.shape)


def make(task: ClassLike, **options: Any) -> "JaxMARLEnv":
    """Make a task into a JaxMARL `MultiAgentEnv`. This needs the extra `jaxmarl`.

    Args:
        task: A task's name, a Python file or a class.
        **options: The keywords of `covey.make`: the task's settings, and `world`.

    Returns:
        The environment. Its agents are `agent_0`, `agent_1` and so on. Each gets its flat observation, without Covey's
        features. Actions are `Discrete(5)`, or a `Box` of two numbers if they are continuous.
    """
    return JaxMARLEnv(process.make_for_adapter(task, **options))


# Its methods take Covey's state, where JaxMARL's annotations name a base class that its own environments replace too.
# pyright: reportIncompatibleMethodOverride=false, reportIncompatibleVariableOverride=false
class JaxMARLEnv(MultiAgentEnv):
    """A task as a JaxMARL `MultiAgentEnv`, which is pure and can be batched by `jax.vmap`.

    As in JaxMARL, `step` starts the next episode by itself, and has one flag for both kinds of ending. `step_env`
    returns the true last observation. The infos hold `terminated`, `truncated`, the metrics and the safety counts, each
    `[robots]`. `get_avail_actions` gives the task's action mask, and an agent that takes a masked action stands still
    and is counted in `invalid_actions`. All of an episode's noise follows from the key that reset it.

    Attributes:
        sides: The agents on each side, by the side's name. It is empty in a cooperative task.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env.robots)
        self.env = env
        self.sides = {side: [self.agents[robot] for robot in rows] for side, rows in env.sides.items()}
        moves = Box(-1.0, 1.0, (2,)) if env.world.continuous else Discrete(env.action_space.moves.shape[0])
        self.observation_spaces = {agent: Unbounded(env.layout.size) for agent in self.agents}
        self.action_spaces = dict.fromkeys(self.agents, moves)

    @partial(jax.jit, static_argnums=0)
    def reset(self, key: PRNGKeyArray) -> tuple[ByAgent, State]:
        episode, step = self.env.reset(key)
        return self._by_agent(step.observation), State(episode, step.observation)

    @partial(jax.jit, static_argnums=0)
    def step_env(
        self, key: PRNGKeyArray, state: State, actions: ByAgent
    ) -> tuple[ByAgent, State, ByAgent, ByAgent, ByAgent]:
        """`key` is not used: an episode's draws all follow from the key that reset it."""
        # JaxMARL's trainers pass a discrete action as [] or as [1].
        team = jnp.stack([actions[agent] for agent in self.agents]).reshape(self.env.action_space.spec.shape)
        episode, step = self.env.step(state.episode, team)
        state = State(episode, step.observation)
        dones = {agent: step.terminated | step.truncated for agent in [*self.agents, "__all__"]}
        figures = step.safety.counts | step.metrics | {"terminated": step.terminated, "truncated": step.truncated}
        # Its trainers reshape every entry to one for each agent.
        infos = {name: jnp.full(self.num_agents, value) for name, value in figures.items()}
        return self._by_agent(step.observation), state, self._by_agent(step.reward), dones, infos

    def get_obs(self, state: State) -> ByAgent:
        return self._by_agent(state.observation)

    def get_avail_actions(self, state: State) -> ByAgent:
        if (allowed := state.episode.allowed) is not None:
            return self._by_agent(allowed)
        return dict.fromkeys(
            self.agents, jnp.ones(2 if self.env.world.continuous else self.env.action_space.moves.shape[0], bool)
        )

    @property
    def name(self) -> str:
        return f"covey-{self.env.task.name}"

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        """The sides, or else one class: robots all have the same spaces, and differ in their observations."""
        return self.sides or {"robots": self.agents}

    def configure_rollout_manager(self, manager: CTRolloutManager) -> None:
        """Give JaxMARL's Q-learning wrapper the action mask, and keep it from adding up opposed rewards."""
        if sum(not set(agents).isdisjoint(manager.training_agents) for agents in self.sides.values()) > 1:
            raise CoveyError(
                f"CTRolloutManager adds up its training agents' rewards, and in {self.env.task.name} they compete. "
                f"Give it one side, as in training_agents=env.sides[{next(iter(self.sides))!r}]."
            )

        def valid_actions(state: Any) -> ByAgent:
            states = jax.tree.leaves(state, is_leaf=lambda x: isinstance(x, State))  # as in a LogWrapper's state
            available = jax.vmap(self.get_avail_actions)(next(x for x in states if isinstance(x, State)))
            return {agent: mask.astype(float) for agent, mask in available.items()}

        if self.env.layout.action_mask:
            manager.get_valid_actions = valid_actions

    def _by_agent(self, rows: Shaped[Array, "robots ..."]) -> ByAgent:
        return dict(zip(self.agents, rows, strict=True))


def _extend_rollout_manager() -> None:
    """`CTRolloutManager` reads masks only from environments that it knows by name, and offers others no hook.

    Taking such a name would also make it treat one agent's reward as the team's. Other environments are unaffected.
    """
    construct = CTRolloutManager.__init__

    @wraps(construct)
    def extended(manager: CTRolloutManager, *arguments: Any, **keywords: Any) -> None:
        construct(manager, *arguments, **keywords)
        if hasattr(manager, "configure_rollout_manager"):  # each wrapper forwards its environment's attributes
            manager.configure_rollout_manager(manager)

    CTRolloutManager.__init__ = extended  # pyright: ignore[reportAttributeAccessIssue]


_extend_rollout_manager()
