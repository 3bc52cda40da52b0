"""Greedy episodes. A seed names a sequence of them: `eval` plays the first few, `render` and `export` the first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.env import EnvState, Step
from covey.errors import require_whole
from covey.nets.policy import Memory, Policy
from covey.runs.settings import MOST_SEED

EVALUATION_STREAM = 1


class Standing(NamedTuple):
    """An episode under way. Once it is over, nothing here changes."""

    state: EnvState
    step: Step
    memory: Memory
    earned: Float[Array, ""]

    @property
    def over(self) -> Bool[Array, ""]:
        return self.step.terminated | self.step.truncated


class Recording(NamedTuple):
    standings: Standing  # [decisions + 1]: at the start, and after each decision
    actions: Int[Array, "decisions robots"]
    path: Float[Array, "decisions ticks robots 3"]


def episode_keys(seed: int, count: int) -> PRNGKeyArray:
    require_whole("The seed", seed, 0, MOST_SEED)
    stream = jax.random.fold_in(jax.random.key(seed), EVALUATION_STREAM)
    return jax.vmap(jax.random.fold_in, (None, 0))(stream, jnp.arange(count))


def begin(policy: Policy, key: PRNGKeyArray) -> Standing:
    state, step = policy.env.reset(key)
    return Standing(state, step, policy.start(), jnp.zeros(()))


def _decide(policy: Policy, before: Standing, record: bool) -> tuple[Standing, Recording | None]:
    memory, actions = policy.act(before.memory, before.step.observation)
    poses, safety, path = policy.env.drive(before.state, actions, record)
    state, step = policy.env.settle(before.state, actions, poses, safety)
    after = Standing(state, step, memory, before.earned + step.reward.mean())
    after = jax.tree.map(lambda old, new: jax.lax.select(before.over, old, new), before, after)
    return after, None if path is None else Recording(after, actions, path)


@jax.jit
def play(policy: Policy, keys: PRNGKeyArray) -> Standing:
    """How each of a batch of episodes ends."""

    def one(key: PRNGKeyArray) -> Standing:
        first = begin(policy, key)
        return jax.lax.scan(lambda now, _: _decide(policy, now, False), first, length=policy.env.horizon)[0]

    return jax.vmap(one)(keys)


def record(policy: Policy, seed: int) -> Recording:
    """The seed's first episode, tick by tick."""
    recording = _record(policy, episode_keys(seed, 1)[0])
    decisions = int(recording.standings.state.time[-1])
    # Standings have one more entry than the rest, so an early ending is cut from the back.
    return jax.tree.map(lambda x: x[: len(x) - (policy.env.horizon - decisions)], recording)


@jax.jit
def _record(policy: Policy, key: PRNGKeyArray) -> Recording:
    first = begin(policy, key)
    _, recording = jax.lax.scan(lambda now, _: _decide(policy, now, True), first, length=policy.env.horizon)
    assert recording is not None
    return recording._replace(
        standings=jax.tree.map(lambda head, rest: jnp.concatenate([head[None], rest]), first, recording.standings)
    )
