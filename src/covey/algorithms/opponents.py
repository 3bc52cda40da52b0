"""The other sides, which a rollout plays with fixed actors while one side learns."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from covey import fusion
from covey.actors.actor import Actor, View
from covey.actors.match import joined, select_by_side
from covey.env import EnvState, masks
from covey.env.side import Side
from covey.env.state import Stream

GROUPS = 4  # of a shard's environments. A group shares its opponent, whose network then acts on a batch
NEWEST_SHARE = 0.5  # of the draws that are of the newest weights. The rest are from the whole pool
OPPONENT_STREAM = 2**30  # far beyond any key that is split from the rollout's
CURRENT, PREVIOUS = 0, 1

Observations = Float[Array, "envs robots size"]


class DrawnOpponents(NamedTuple):
    """Two opponents for each group of environments. An episode begins against the current one, and keeps it to its end.

    They are copies, because a pool's newest entry changes at every update.
    """

    actors: dict[str, Actor]  # each side's, with the leading axes [groups, 2] on its weights
    slots: Int[Array, " envs"]  # `CURRENT` or `PREVIOUS`


class Opponents(NamedTuple):
    """The actors of the other sides. A cooperative task has none."""

    fixed: dict[str, Actor]
    pools: Mapping[str, Actor] = {}  # each other learning side's, with a leading axis on its weights
    newest: Int[ArrayLike, ""] = 0  # the last entry of a pool that is filled

    def start(self) -> dict[str, Any]:
        """Their memories at the start of an episode."""
        return {side: actor.start() for side, actor in (self.fixed | entry(self.pools, 0)).items()}

    def first(self, envs: int) -> DrawnOpponents | None:
        if not self.pools:
            return None
        index = jnp.full((math.gcd(envs, GROUPS), 2), self.newest)
        return DrawnOpponents(entry(self.pools, index), jnp.full(envs, CURRENT, jnp.int32))

    def redrawn(
        self, key: PRNGKeyArray, drawn: DrawnOpponents | None, starting: Bool[Array, " envs"]
    ) -> DrawnOpponents | None:
        """Each group draws again, unless episodes are under way against both of its opponents."""
        if drawn is None:
            return None
        newest_key, pool_key = jax.random.split(jax.random.fold_in(key, OPPONENT_STREAM))
        groups = math.gcd(len(starting), GROUPS)
        index = jax.random.randint(pool_key, (groups,), 0, self.newest + 1)
        index = jnp.where(jax.random.bernoulli(newest_key, NEWEST_SHARE, (groups,)), self.newest, index)

        def in_group(new: Any, old: Any, slots: Array, starting: Array) -> tuple[Any, Array]:
            current_met, previous_met = ((~starting & (slots == slot)).any() for slot in (CURRENT, PREVIOUS))
            free, kept = ~(current_met & previous_met), jnp.where(current_met, CURRENT, PREVIOUS)
            actors = jax.tree.map(lambda new, old: jnp.where(free, jnp.stack([new, old[kept]]), old), new, old)
            return actors, jnp.where(free, PREVIOUS, slots)

        by_group = drawn.slots.reshape(groups, -1), starting.reshape(groups, -1)
        actors, slots = jax.vmap(in_group)(entry(self.pools, index), drawn.actors, *by_group)
        return DrawnOpponents(actors, slots.ravel())

    def join(
        self, side: Side, drawn: DrawnOpponents | None, memory: Any, state: EnvState, seen: Observations, own: Array
    ) -> tuple[Any, Array]:
        """The opponents' next memories, and every robot's action. They act greedily, as they do in a match."""
        if not (self.fixed or self.pools):
            return memory, own
        layout = side.env.layout

        def act(actors: dict[str, Actor], memory: Any, state: EnvState, observation: Array) -> tuple[Any, dict]:
            view = View(layout.split(observation), state.now)
            with fusion.enabled(False):  # under `vmap` the kernel would be called for each environment
                memory, chosen = select_by_side(actors, memory, view, state.draw(Stream.ACTOR))
            return memory, {x: masks.invalidated(layout, actors[x].side.own(observation), chosen[x]) for x in actors}

        in_envs = jax.vmap(act, (None, 0, 0, 0))
        after, actions = in_envs(self.fixed, memory, state, seen)
        if drawn:
            envs, groups = len(own), math.gcd(len(own), GROUPS)
            grouped = jax.tree.map(lambda x: x.reshape(groups, envs // groups, *x.shape[1:]), (memory, state, seen))
            both = jax.vmap(jax.vmap(in_envs, (0, None, None, None), 1))(drawn.actors, *grouped)
            kept = jax.tree.map(lambda x: x.reshape(envs, *x.shape[2:])[jnp.arange(envs), drawn.slots], both)
            after, actions = after | kept[0], actions | kept[1]
        return after, joined(side.env, actions | {side.name: own}, axis=1)


NO_OPPONENTS = Opponents({})


def entry(pool: Any, index: Int[ArrayLike, "..."]) -> Any:
    return jax.tree.map(lambda weights: jnp.take(weights, index, axis=0, mode="clip"), pool)
