"""Many environments played side by side. Episodes may end at any decision, and carry on across rollouts."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from covey.env import Env, EnvState
from covey.nets.policy import Memory, Policy, PolicyOutput
from covey.tasks.task import Moment

MOST_ENVS = 65_536

Tree = TypeVar("Tree")
PerStep = Float[Array, "time envs robots"]


class RunnerState(NamedTuple):
    """Where each environment stands, before its policy has looked at the observation."""

    state: EnvState
    observation: Float[Array, "envs robots size"]
    memory: Memory
    episode_return: Float[Array, " envs"]  # the episode's return so far


class Transition(NamedTuple):
    before: Moment  # the whole state at each decision, for an expert to advise on
    inputs: Float[Array, "time envs robots inputs"]
    final_inputs: Float[Array, "time envs robots inputs"]  # of the next observation, if it ends an episode or rollout
    first: Bool[Array, "time envs"]  # of an episode, so that memory was cleared before it
    actions: Shaped[Array, "time envs robots ..."]
    log_prob: PerStep  # of those actions, as the policy would draw them
    value: PerStep
    next_value: PerStep  # of the real next observation, never of the next episode's first
    reward: PerStep
    reached: Float[Array, "time envs robots 2"]  # where the actions took the robots
    terminated: Bool[Array, "time envs"]
    truncated: Bool[Array, "time envs"]


class EpisodeStats(NamedTuple):
    """The episodes that ended, and the sums of their returns and metrics."""

    episodes: Float[Array, ""]
    sums: dict[str, Float[Array, ""]]
    faults: dict[str, Float[Array, ""]]  # by quantity, above 0 if any of its numbers was not finite


def reset_envs(policy: Policy, key: PRNGKeyArray, envs: int) -> RunnerState:
    """Start an episode in every environment."""

    def one(key: PRNGKeyArray) -> RunnerState:
        state, step = policy.env.reset(key)
        return RunnerState(state, step.observation, policy.start(), jnp.zeros(()))

    return jax.vmap(one)(jax.random.split(key, envs))


def run_rollout(
    policy: Policy,
    explore: Callable[[PRNGKeyArray, tuple[int, ...]], Float[Array, "time envs robots actions"]],
    value_fn: Callable[[PolicyOutput], Float[Array, "envs robots"]],
    runner: RunnerState,
    key: PRNGKeyArray,
    length: int,
    follow_expert: Bool[Array, "time envs"] | None = None,
) -> tuple[RunnerState, Transition, EpisodeStats]:
    """Play `length` decisions, with actions that the policy picks under `explore`'s noise.

    Where a decision is `follow_expert`, the whole team takes the expert's actions instead.
    """
    env, distribution, envs = policy.env, policy.distribution, len(runner.episode_return)

    def decide(runner: RunnerState, row: tuple) -> tuple[RunnerState, tuple[Transition, EpisodeStats]]:
        noise, reset_key, last, follow_expert = row
        output = policy.forward(runner.memory, runner.observation)
        actions = distribution.pick(output.scores, noise)
        if follow_expert is not None:
            actions = jnp.where(follow_expert[:, None], jax.vmap(env.expert_actions)(runner.state.now), actions)
        state, step = jax.vmap(env.step)(runner.state, actions)
        moved = RunnerState(
            state,
            step.observation,
            output.memory.after(distribution, actions),
            runner.episode_return + step.reward.mean(axis=-1),
        )
        over, value = step.terminated | step.truncated, value_fn(output)

        def finish_episodes() -> tuple[RunnerState, Array, Array]:
            final = policy.forward(moved.memory, moved.observation)
            return _where(over, reset_envs(policy, reset_key, envs), moved), final.inputs, value_fn(final)

        # After most decisions, no episode has ended and the next decision will value the next observation anyway.
        seated, final_inputs, final_value = jax.lax.cond(
            over.any() | last, finish_episodes, lambda: (moved, output.inputs, value)
        )
        transition = Transition(
            before=runner.state.now,
            inputs=output.inputs,
            final_inputs=final_inputs,
            first=runner.state.time == 0,
            actions=actions,
            log_prob=distribution.log_prob(output.scores, actions),
            value=value,
            next_value=final_value,
            reward=step.reward,
            reached=state.now.positions,
            terminated=step.terminated,
            truncated=step.truncated,
        )
        sums = {name: jnp.where(over, x, 0) for name, x in {"return": moved.episode_return, **step.metrics}.items()}
        faults = {"observation": fault(runner.observation) + fault(step.observation), "reward": fault(step.reward)}
        faults["action"] = step.safety.invalid_actions.any().astype(float)
        return seated, (transition, EpisodeStats(over.astype(float), sums, faults))

    noise_key, reset_key = jax.random.split(key)
    noise = explore(noise_key, (length, envs, env.robots, distribution.size))
    last = jnp.arange(length) == length - 1
    runner, (transitions, stats) = jax.lax.scan(
        decide, runner, (noise, jax.random.split(reset_key, length), last, follow_expert)
    )
    final = (transitions.terminated | transitions.truncated | last[:, None])[..., None]
    transitions = transitions._replace(
        next_value=jnp.where(final, transitions.next_value, jnp.roll(transitions.value, -1, axis=0))
    )
    return runner, transitions, jax.tree.map(jnp.sum, stats)


def expert_labels(
    env: Env, transitions: Transition, stats: EpisodeStats
) -> tuple[Shaped[Array, "time envs robots ..."], EpisodeStats]:
    """What the task's expert would have done at each decision. An invalid action is a fault."""
    expert_actions = jax.vmap(jax.vmap(env.expert_actions))(transitions.before)
    return expert_actions, stats._replace(
        faults=stats.faults | {"expert": 1.0 - env.action_space.valid(expert_actions).all()}
    )


def fault(numbers: Float[Array, "..."]) -> Float[Array, ""]:
    return 1.0 - jnp.isfinite(numbers).all()


def _where(chosen: Bool[Array, " envs"], new: Tree, old: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jax.vmap(jax.lax.select)(chosen, a, b), new, old)
