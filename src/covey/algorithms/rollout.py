"""Many environments played side by side. Episodes may end at any decision, and carry on across rollouts."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from covey.env import Env, EnvState
from covey.nets.policy import Memory, Policy, Thought
from covey.tasks.task import Moment

MOST_ENVS = 65_536

Tree = TypeVar("Tree")
EachDecision = Float[Array, "time envs robots"]


class Players(NamedTuple):
    """Where each environment stands, before its policy has looked at the observation."""

    state: EnvState
    observation: Float[Array, "envs robots size"]
    memory: Memory
    earned: Float[Array, " envs"]  # the episode's return so far


class Experience(NamedTuple):
    before: Moment  # the whole state at each decision, for an expert to advise on
    inputs: Float[Array, "time envs robots inputs"]
    final_inputs: Float[Array, "time envs robots inputs"]  # of the next observation, if it ends an episode or rollout
    first: Bool[Array, "time envs"]  # of an episode, so that memory was cleared before it
    actions: Shaped[Array, "time envs robots ..."]
    log_chance: EachDecision  # of those actions, as the policy would draw them
    value: EachDecision
    next_value: EachDecision  # of the real next observation, never of the next episode's first
    reward: EachDecision
    reached: Float[Array, "time envs robots 2"]  # where the actions took the robots
    terminated: Bool[Array, "time envs"]
    truncated: Bool[Array, "time envs"]


class Tally(NamedTuple):
    """The episodes that ended, and the sums of their returns and metrics."""

    episodes: Float[Array, ""]
    sums: dict[str, Float[Array, ""]]
    faults: dict[str, Float[Array, ""]]  # by quantity, above 0 if any of its numbers was not finite


def seat(policy: Policy, key: PRNGKeyArray, envs: int) -> Players:
    """Start an episode in every environment."""

    def one(key: PRNGKeyArray) -> Players:
        state, step = policy.env.reset(key)
        return Players(state, step.observation, policy.start(), jnp.zeros(()))

    return jax.vmap(one)(jax.random.split(key, envs))


def collect(
    policy: Policy,
    explore: Callable[[PRNGKeyArray, tuple[int, ...]], Float[Array, "time envs robots actions"]],
    appraise: Callable[[Thought], Float[Array, "envs robots"]],
    players: Players,
    key: PRNGKeyArray,
    length: int,
    guided: Bool[Array, "time envs"] | None = None,
) -> tuple[Players, Experience, Tally]:
    """Play `length` decisions, with actions that the policy picks under `explore`'s noise.

    Where a decision is `guided`, the whole team takes the expert's actions instead.
    """
    env, space, envs = policy.env, policy.space, len(players.earned)

    def decide(players: Players, row: tuple) -> tuple[Players, tuple[Experience, Tally]]:
        noise, reset_key, last, guided = row
        thought = policy.think(players.memory, players.observation)
        actions = space.pick(thought.scores, noise)
        if guided is not None:
            actions = jnp.where(guided[:, None], jax.vmap(env.advice)(players.state.now), actions)
        state, step = jax.vmap(env.step)(players.state, actions)
        moved = Players(
            state, step.observation, thought.memory.after(space, actions), players.earned + step.reward.mean(axis=-1)
        )
        over, value = step.terminated | step.truncated, appraise(thought)

        def wind_up() -> tuple[Players, Array, Array]:
            final = policy.think(moved.memory, moved.observation)
            return _where(over, seat(policy, reset_key, envs), moved), final.inputs, appraise(final)

        # After most decisions, no episode has ended and the next decision will value the next observation anyway.
        seated, final_inputs, final_value = jax.lax.cond(
            over.any() | last, wind_up, lambda: (moved, thought.inputs, value)
        )
        experience = Experience(
            before=players.state.now,
            inputs=thought.inputs,
            final_inputs=final_inputs,
            first=players.state.time == 0,
            actions=actions,
            log_chance=space.log_chance(thought.scores, actions),
            value=value,
            next_value=final_value,
            reward=step.reward,
            reached=state.now.positions,
            terminated=step.terminated,
            truncated=step.truncated,
        )
        sums = {name: jnp.where(over, x, 0) for name, x in {"return": moved.earned, **step.metrics}.items()}
        faults = {"observation": fault(players.observation) + fault(step.observation), "reward": fault(step.reward)}
        faults["action"] = step.safety.invalid_actions.any().astype(float)
        return seated, (experience, Tally(over.astype(float), sums, faults))

    noise_key, reset_key = jax.random.split(key)
    noise = explore(noise_key, (length, envs, env.robots, space.size))
    last = jnp.arange(length) == length - 1
    players, (seen, tally) = jax.lax.scan(decide, players, (noise, jax.random.split(reset_key, length), last, guided))
    final = (seen.terminated | seen.truncated | last[:, None])[..., None]
    seen = seen._replace(next_value=jnp.where(final, seen.next_value, jnp.roll(seen.value, -1, axis=0)))
    return players, seen, jax.tree.map(jnp.sum, tally)


def expert_labels(env: Env, seen: Experience, tally: Tally) -> tuple[Shaped[Array, "time envs robots ..."], Tally]:
    """What the task's expert would have done at each decision. An invalid action is a fault."""
    advice = jax.vmap(jax.vmap(env.advice))(seen.before)
    return advice, tally._replace(faults=tally.faults | {"expert": 1.0 - env.valid(advice).all()})


def fault(numbers: Float[Array, "..."]) -> Float[Array, ""]:
    return 1.0 - jnp.isfinite(numbers).all()


def _where(chosen: Bool[Array, " envs"], new: Tree, old: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jax.vmap(jax.lax.select)(chosen, a, b), new, old)
