"""Many environments played side by side. Episodes may end at any time step, and carry on across rollouts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Shaped

from covey import fusion
from covey.algorithms.exploration import Exploration, RoamingBonus, first_visits, sampling
from covey.algorithms.opponents import CURRENT, NO_OPPONENTS, DrawnOpponents, Opponents
from covey.env import EnvState, masks, signals
from covey.nets.messages import Connected
from covey.nets.policy import Memory, Policy, PolicyOutput

MAX_ENVS = 65_536

Tree = TypeVar("Tree")
PerStep = Float[Array, "time envs robots"]
Active = Bool[Array, "time envs robots"] | None  # the robots that played, if the team's size varies
ValueFn = Callable[[PolicyOutput], Float[Array, "envs robots"]]


class RunnerState(NamedTuple):
    """Where each environment stands, before its policy has looked at the observation."""

    state: EnvState
    observation: Float[Array, "envs robots size"]  # of every side
    memory: Memory
    episode_return: Float[Array, " envs"]  # so far
    opponent_memory: Any = None
    drawn_opponents: DrawnOpponents | None = None  # in self-play


class Transition(NamedTuple):
    """The time steps of a rollout. The shapes below follow the leading axes `[time, envs]`.

    Attributes:
        inputs: `[robots, policy.sizes.inputs]`, the network's inputs.
        first: `[]`, whether an episode begins at this time step. The network's memory was then cleared before it.
        actions: `[robots]`, or `[robots, 2]` for continuous actions.
        log_prob: `[robots]`, the log-probability of each action under the policy's own distribution.
        value: `[robots]`, the result of `value_fn`.
        next_value: `[robots]`, the value of the real next observation, even at the end of an episode.
        reward: `[robots]`, each robot's reward.
        terminated: `[]`, whether the episode reached a terminal state.
        truncated: `[]`, whether the episode reached its time limit.
        hidden: `[robots, width]`, the network's state before the first time step. Its time axis has length 1.
        expert_actions: The actions that the task's expert would have taken, if `expert_labels` was true.
        active: `[robots]`, which robots played. It is `None` if the team's size does not vary.
        signals: The task's signals after the time step, by name, each `[robots, ...]`.
        state: `[robots, size]`, the signal `state` at the moment of `inputs`, for a critic. It is `None` if the task
            has no such signal.
    """

    inputs: Float[Array, "time envs robots inputs"]
    final_inputs: Float[Array, "time envs robots inputs"]  # of the next observation, if it ends an episode or rollout
    first: Bool[Array, "time envs"]
    actions: Shaped[Array, "time envs robots ..."]
    log_prob: PerStep
    value: PerStep
    next_value: PerStep
    reward: PerStep
    terminated: Bool[Array, "time envs"]
    truncated: Bool[Array, "time envs"]
    hidden: Any = None
    ends: Any = None  # [ends, envs]: the time steps that a time limit or the rollout's end follows, and then others
    expert_actions: Any = None
    active: Active = None
    signals: Mapping[str, Float[Array, "time envs robots ..."]] = {}
    state: Float[Array, "time envs robots state"] | None = None


class EpisodeStats(NamedTuple):
    """The episodes that ended, and the sums of their returns and metrics."""

    episodes: Float[Array, ""]
    sums: dict[str, Float[Array, ""]]
    faults: dict[str, Float[Array, ""]]  # by quantity, above 0 if any of its values was invalid


@dataclass
class Rollout:
    """One shard's rollout, which an algorithm runs by calling it. The trainer then reads `runner` and `stats`."""

    runner: RunnerState
    key: PRNGKeyArray
    length: int
    roaming_bonus: RoamingBonus | None = None
    opponents: Opponents = NO_OPPONENTS
    stats: EpisodeStats | None = None
    calls: int = 0

    def __call__(
        self,
        policy: Policy,
        *,
        explore: Exploration | None = None,
        value_fn: ValueFn = lambda output: jnp.zeros(output.scores.shape[:-1]),
        expert_labels: bool = False,
        expert_share: ArrayLike | None = None,
    ) -> Transition:
        """Play `algo.rollout` time steps in each environment, and return them as a `Transition`.

        Args:
            policy: The policy that acts.
            explore: What chooses the actions, such as `epsilon_greedy(0.1)`. Without it, they are drawn from the
                policy's distribution.
            value_fn: A function that returns values `[envs, robots]`. Its one argument has the network's `inputs`,
                `embedding` and outputs (`scores`) as attributes, and the task's privileged `state`. Without it, every
                value is 0.
            expert_labels: Whether to record the actions of the task's expert.
            expert_share: The probability at each time step that a whole team takes the expert's actions.
        """
        self.calls += 1
        side, key, hidden, follow_expert = policy.side, self.key, self.runner.memory.hidden[None], None
        if expert_share is not None:
            expert_key, key = jax.random.split(key)
            follow_expert = jax.random.bernoulli(expert_key, expert_share, (self.length, hidden.shape[1]))
        explore = explore or sampling(policy.distribution)
        drawn = self.opponents.redrawn(key, self.runner.drawn_opponents, self.runner.state.time == 0)
        runner = self.runner._replace(drawn_opponents=drawn)
        self.runner, (steps, before, after, stats) = _play(
            policy, self.opponents, explore, value_fn, runner, key, self.length, follow_expert
        )
        cut = steps.truncated | (jnp.arange(self.length) == self.length - 1)[:, None]
        steps = steps._replace(
            next_value=jnp.where((cut | steps.terminated)[..., None], steps.next_value, jnp.roll(steps.value, -1, 0)),
            hidden=hidden,
            ends=jnp.argsort(~cut, axis=0)[: math.ceil(self.length / side.horizon) + 1],
        )
        self.stats = stats = jax.tree.map(jnp.sum, stats)
        if self.roaming_bonus is not None:
            new_cells = first_visits(side.world.arena, after, steps.first)
            bonus = self.roaming_bonus.size(steps.reward, steps.active)
            steps = steps._replace(reward=steps.reward + bonus * new_cells)
        if expert_labels:
            steps = steps._replace(expert_actions=jax.vmap(jax.vmap(side.expert_actions))(before.state.now))
            unmasked = masks.invalidated(side.layout, side.own(before.observation, -2), steps.expert_actions)
            stats.faults["expert"] = 1.0 - side.action_space.valid(unmasked).all()
        return steps


def reset_envs(policy: Policy, key: PRNGKeyArray, envs: int, opponents: Opponents = NO_OPPONENTS) -> RunnerState:
    """Start an episode in every environment."""
    return _new_episodes(policy, key, envs, opponents)._replace(drawn_opponents=opponents.first(envs))


def _new_episodes(policy: Policy, key: PRNGKeyArray, envs: int, opponents: Opponents) -> RunnerState:
    def one(key: PRNGKeyArray) -> RunnerState:
        state, step = policy.side.env.reset(key)
        return RunnerState(state, step.observation, policy.start(), jnp.zeros(()), opponents.start())

    return jax.vmap(one)(jax.random.split(key, envs))


def _play(
    policy: Policy,
    opponents: Opponents,
    explore: Exploration,
    value_fn: ValueFn,
    runner: RunnerState,
    key: PRNGKeyArray,
    length: int,
    follow_expert: Bool[Array, "time envs"] | None,
) -> tuple[RunnerState, tuple]:
    """Also returns, for each time step, its transition, the runner before it, the positions after it and its stats."""
    side, distribution, envs = policy.side, policy.distribution, len(runner.episode_return)
    drawn = runner.drawn_opponents  # their weights stay out of the loop's carry, which is recorded at every time step

    @jax.jit  # so that it is traced once for its two uses
    def act(memory: Memory, observation: Array, noise: Array, expert: Any) -> tuple[PolicyOutput, Array, Array]:
        def robot(memory: Memory, observation: Array, noise: Array, expert: Any) -> tuple[PolicyOutput, Array, Array]:
            output = policy.forward(memory, observation)
            actions = explore.select(output.scores, noise)
            actions = actions if expert is None else jnp.where(expert[0], expert[1], actions)
            return output, actions, distribution.log_prob(output.scores, actions)

        batch = policy.team.independent_axes((envs, side.robots))
        return fusion.rowwise(robot, batch, memory, side.own(observation, 1), noise, expert)

    def privileged(output: PolicyOutput, runner: RunnerState) -> PolicyOutput:
        state = jax.vmap(partial(signals.privileged_state, side.task))(runner.state.now)
        return output._replace(state=None if state is None else side.own(state, 1))

    def time_step(carry: tuple[RunnerState, Any], row: tuple) -> tuple[tuple, tuple]:
        (runner, slots), (noise, reset_key, last, follow_expert), expert = carry, row, None
        if follow_expert is not None:
            advice = jax.vmap(side.expert_actions)(runner.state.now)
            expert = jax.lax.broadcast_in_dim(follow_expert, advice.shape, [0]), advice
        output, actions, log_prob = act(runner.memory, runner.observation, noise, expert)
        output = privileged(output, runner)
        playing = drawn and drawn._replace(slots=jnp.where(runner.state.time == 0, CURRENT, slots))
        opponent_memory, joint = opponents.join(
            side, playing, runner.opponent_memory, runner.state, runner.observation, actions
        )
        state, step = jax.vmap(side.env.step)(runner.state, joint)
        reward, memory = side.own(step.reward, 1), output.memory.after(distribution, actions)
        episode_return = runner.episode_return + reward.mean(axis=-1, where=state.now.active)
        moved = RunnerState(state, step.observation, memory, episode_return, opponent_memory)
        over, value = step.terminated | step.truncated, value_fn(output)

        def finish_episodes() -> tuple[RunnerState, Array, Array, Array]:
            final = privileged(act(moved.memory, moved.observation, noise, expert)[0], moved)
            fresh = _new_episodes(policy, reset_key, envs, opponents)
            return where_envs(over, fresh, moved), final.inputs, value_fn(final), fault(moved.observation)

        # After most time steps, no episode has ended and the next time step will value and check the next observation.
        following, final_inputs, final_value, final_fault = jax.lax.cond(
            over.any() | last, finish_episodes, lambda: (moved, output.inputs, value, jnp.zeros(()))
        )
        transition = Transition(
            inputs=output.inputs,
            final_inputs=final_inputs,
            first=runner.state.time == 0,
            actions=actions,
            log_prob=log_prob,
            value=value,
            next_value=final_value,
            reward=reward,
            terminated=step.terminated,
            truncated=step.truncated,
            active=state.now.active,
            signals={name: side.own(x, 1) for name, x in side.env.signals(state).items()},
            state=output.state,
        )
        sums = {name: jnp.where(over, x, 0) for name, x in {"return": episode_return, **step.metrics}.items()}
        faults = {"observation": fault(runner.observation) + final_fault, "reward": fault(step.reward)}
        faults |= {f"signal {name}": fault(x) for name, x in side.env.signals(state).items()}
        if output.state is not None:
            faults[f"signal {signals.STATE}"] += fault(output.state)
        if isinstance(team := policy.team, Connected):
            faults["message"] = team.sent_invalid(memory.hidden).astype(float)
        faults["action"] = step.safety.invalid_actions.any().astype(float)
        empty_before, empty_after = (masks.none_left(side.layout, x.observation) for x in (runner, step))
        faults["mask"] = (empty_before | empty_after & ~step.terminated).any().astype(float)
        stats = EpisodeStats(over.astype(float), sums, faults)
        return (following, playing and playing.slots), (transition, runner, side.own(state.now.positions, 1), stats)

    noise_key, reset_key = jax.random.split(key)
    noise, last = explore.noise(noise_key, (length, envs, side.robots)), jnp.arange(length) == length - 1
    carry = runner._replace(drawn_opponents=None), drawn and drawn.slots
    (runner, slots), rows = jax.lax.scan(
        time_step, carry, (noise, jax.random.split(reset_key, length), last, follow_expert)
    )
    return runner._replace(drawn_opponents=drawn and drawn._replace(slots=slots)), rows


def fault(numbers: Float[Array, "..."]) -> Float[Array, ""]:
    return 1.0 - jnp.isfinite(numbers).all()


def where_envs(chosen: Bool[Array, " envs"], new: Tree, old: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jax.vmap(jax.lax.select)(chosen, a, b), new, old)
