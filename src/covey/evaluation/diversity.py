"""Behavioural diversity (SND): how differently a robot would act if it were another robot in the same place."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from covey.evaluation.episodes import EpisodeState, begin, decide
from covey.nets.policy import Memory, Policy
from covey.tasks.fields import cyclic_order


def at_step(policy: Policy, memory: Memory, observation: Float[Array, "robots size"]) -> Float[Array, ""]:
    """The total variation between softmaxes, as a mean over ordered pairs of robots."""
    inputs = policy.forward(memory, observation).inputs

    def probs(donors: Int[Array, " robots"]) -> Float[Array, "robots actions"]:
        """Each robot keeps its observation and memory, and takes its donor's capabilities and weights."""
        network, borrowed = policy.team.with_weights_of(donors), policy.with_capabilities(inputs, inputs[donors])
        scores = network.scores(network.step(memory.hidden, borrowed)[1], borrowed)
        return jax.nn.softmax(policy.masked(scores, borrowed))

    each = jax.lax.map(probs, jnp.asarray(cyclic_order(len(inputs))))  # in the first, a robot is itself
    return jnp.abs(each - each[0]).sum() / 2 / max(len(inputs) * (len(inputs) - 1), 1)


def in_episodes(policy: Policy, keys: PRNGKeyArray) -> Float[Array, " episodes"]:
    """The mean diversity over the time steps of each greedy episode."""

    def step(now: EpisodeState, _: None) -> tuple[EpisodeState, Float[Array, ""]]:
        assert now.memory is not None
        return decide(policy, now, False)[0], ~now.over * at_step(policy, now.memory, now.step.observation)

    def episode(key: PRNGKeyArray) -> Float[Array, ""]:
        end, distances = jax.lax.scan(step, begin(policy, key), length=policy.env.horizon)
        return distances.sum() / end.state.time

    return jax.vmap(episode)(keys)
