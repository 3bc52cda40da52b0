"""Greedy episodes. A seed names a sequence of them: `eval` plays the first few, `render` and `export` the first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from covey.env import EnvState, Step
from covey.env.actor import Player, choose
from covey.env.sensing import Readings
from covey.errors import require_whole
from covey.nets.policy import Memory

MOST_SEED, MOST_EPISODES = 2**31 - 1, 100_000
EVALUATION_STREAM = 1


class Standing(NamedTuple):
    """An episode under way. Once it is over, nothing here changes."""

    state: EnvState
    step: Step
    memory: Memory | None
    earned: Float[Array, ""]

    @property
    def over(self) -> Bool[Array, ""]:
        return self.step.terminated | self.step.truncated

    def after(self, state: EnvState, step: Step) -> "Standing":
        return Standing(state, step, self.memory, self.earned + step.reward.mean())


class Recording(NamedTuple):
    standings: Standing  # [decisions + 1]: at the start, and after each decision
    actions: Shaped[Array, "decisions robots ..."]
    path: Float[Array, "decisions ticks robots 3"]


def episode_keys(seed: int, count: int) -> PRNGKeyArray:
    require_whole("The seed", seed, 0, MOST_SEED)
    stream = jax.random.fold_in(jax.random.key(seed), EVALUATION_STREAM)
    return jax.vmap(jax.random.fold_in, (None, 0))(stream, jnp.arange(count))


def begin(player: Player, key: PRNGKeyArray) -> Standing:
    state, step = player.env.reset(key)
    return Standing(state, step, player.start(), jnp.zeros(()))


def begin_at(player: Player, first: Standing, poses: Float[Array, "robots 3"], readings: Readings | None) -> Standing:
    """The same episode, with the robots where the testbed has put them."""
    state = player.env.placed(first.state, poses, readings)
    return first._replace(state=state, step=player.env.report(state, jnp.zeros(()), jnp.asarray(False)))


def decide(player: Player, before: Standing, record: bool) -> tuple[Standing, Recording | None]:
    memory, actions = choose(player, before.memory, before.state.now, before.step.observation)
    driven = player.env.drive(before.state, actions, record)
    after = before._replace(memory=memory).after(*player.env.arrive(before.state, actions, driven))
    after = jax.tree.map(lambda old, new: jax.lax.select(before.over, old, new), before, after)
    return after, Recording(after, actions, driven.path) if record and driven.path is not None else None


def finish(player: Player, first: Standing) -> Standing:
    return jax.lax.scan(lambda now, _: decide(player, now, False), first, length=player.env.horizon)[0]


@jax.jit
def play(player: Player, keys: PRNGKeyArray) -> Standing:
    """How each of a batch of episodes ends."""
    return jax.vmap(lambda key: finish(player, begin(player, key)))(keys)


def record(player: Player, seed: int) -> Recording:
    """The seed's first episode, tick by tick."""
    return record_from(player, begin(player, episode_keys(seed, 1)[0]))


def record_from(player: Player, first: Standing) -> Recording:
    recording = _record(player, first)
    decisions = int(recording.standings.state.time[-1])
    # Standings have one more entry than the rest, so an early ending is cut from the back.
    return jax.tree.map(lambda x: x[: len(x) - (player.env.horizon - decisions)], recording)


@jax.jit
def _record(player: Player, first: Standing) -> Recording:
    _, recording = jax.lax.scan(lambda now, _: decide(player, now, True), first, length=player.env.horizon)
    assert recording is not None
    return whole(first, recording)


def whole(first: Standing, recording: Recording) -> Recording:
    """With the standing before its first decision."""
    return recording._replace(
        standings=jax.tree.map(lambda head, rest: jnp.concatenate([head[None], rest]), first, recording.standings)
    )
