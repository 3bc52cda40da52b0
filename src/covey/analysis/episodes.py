"""Greedy episodes. A seed names a sequence of them: `eval` plays the first few, `render` and `export` the first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.analysis.players import Player, choose
from covey.env import Env, EnvState, Step
from covey.errors import require_whole
from covey.nets.policy import Memory
from covey.runs.settings import MOST_SEED
from covey.sim.safety import Safety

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

    def settled(
        self, env: Env, actions: Int[Array, " robots"], poses: Float[Array, "robots 3"], safety: Safety
    ) -> "Standing":
        state, step = env.settle(self.state, actions, poses, safety)
        return Standing(state, step, self.memory, self.earned + step.reward.mean())


class Recording(NamedTuple):
    standings: Standing  # [decisions + 1]: at the start, and after each decision
    actions: Int[Array, "decisions robots"]
    path: Float[Array, "decisions ticks robots 3"]


def episode_keys(seed: int, count: int) -> PRNGKeyArray:
    require_whole("The seed", seed, 0, MOST_SEED)
    stream = jax.random.fold_in(jax.random.key(seed), EVALUATION_STREAM)
    return jax.vmap(jax.random.fold_in, (None, 0))(stream, jnp.arange(count))


def begin(player: Player, key: PRNGKeyArray) -> Standing:
    state, step = player.env.reset(key)
    return Standing(state, step, player.start(), jnp.zeros(()))


def decide(player: Player, before: Standing, record: bool) -> tuple[Standing, Recording | None]:
    memory, actions = choose(player, before.memory, before.state.now, before.step.observation)
    poses, safety, path = player.env.drive(before.state, actions, record)
    after = before._replace(memory=memory).settled(player.env, actions, poses, safety)
    after = jax.tree.map(lambda old, new: jax.lax.select(before.over, old, new), before, after)
    return after, None if path is None else Recording(after, actions, path)


def finish(player: Player, first: Standing) -> Standing:
    return jax.lax.scan(lambda now, _: decide(player, now, False), first, length=player.env.horizon)[0]


@jax.jit
def play(player: Player, keys: PRNGKeyArray) -> Standing:
    """How each of a batch of episodes ends."""
    return jax.vmap(lambda key: finish(player, begin(player, key)))(keys)


def record(player: Player, seed: int) -> Recording:
    """The seed's first episode, tick by tick."""
    recording = _record(player, episode_keys(seed, 1)[0])
    decisions = int(recording.standings.state.time[-1])
    # Standings have one more entry than the rest, so an early ending is cut from the back.
    return jax.tree.map(lambda x: x[: len(x) - (player.env.horizon - decisions)], recording)


@jax.jit
def _record(player: Player, key: PRNGKeyArray) -> Recording:
    first = begin(player, key)
    _, recording = jax.lax.scan(lambda now, _: decide(player, now, True), first, length=player.env.horizon)
    assert recording is not None
    return recording._replace(
        standings=jax.tree.map(lambda head, rest: jnp.concatenate([head[None], rest]), first, recording.standings)
    )
