"""Running a network again on stored inputs, in one fused call with whatever follows it for each robot."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, Float

from covey import fusion
from covey.nets.layers import Hidden
from covey.nets.networks import Embedding, Inputs
from covey.nets.policy import Policy

Tree = TypeVar("Tree")
# Maps a robot's next hidden state, embedding, inputs and other arrays to any tree. It must take any batch shape.
Head = Callable[[Hidden, Embedding, Inputs, Any], Tree]


def unroll(policy: Policy, batch: Any) -> tuple[Float[Array, "time envs robots width"], Float[Array, "..."]]:
    """Run the network along a batch's sequences, and return its embeddings and its outputs.

    `batch` is any object with the `hidden`, `inputs` and `first` of a `Transition`.
    """
    return unroll_head(policy, lambda _, embedding, inputs, __: (embedding, policy.scores(embedding, inputs)), batch)


def unroll_head(policy: Policy, head: Head[Tree], batch: Any, others: Any = None) -> Tree:
    """The head's results along a batch's sequences. The arrays in `others` begin `[time, envs, robots]`."""
    network, start, first = policy.team, batch.hidden[0], batch.first[..., None]
    inputs = batch.inputs[: len(first)]

    def step(hidden: Hidden, row: tuple) -> tuple[Hidden, Tree]:
        inputs, first, others = row
        hidden, embedding = network.step(jnp.where(first[..., None], 0, hidden), inputs)
        return hidden, head(hidden, embedding, inputs, others)

    def in_stages() -> Tree:
        hidden, embedding = network.unroll(start, inputs, first)
        of_head = policy.network.independent_axes(inputs.shape[:-1]) if batch is None else None
        return fusion.rowwise(head, of_head, hidden, embedding, inputs, others)

    rows = inputs, jnp.broadcast_to(first, inputs.shape[:-1]), others
    batch = network.independent_axes(start.shape[:-1])
    return fusion.scan(step, batch, start, rows, in_stages)


def step_head(policy: Policy, head: Head[Tree], hidden: Hidden, inputs: Inputs) -> Tree:
    """The head's results after one time step."""
    batch = policy.team.independent_axes(inputs.shape[:-1])
    return fusion.rowwise(
        lambda hidden, inputs: head(*policy.team.step(hidden, inputs), inputs, None), batch, hidden, inputs
    )
