"""Robots average the messages that they hear: `covey train formation --net examples/talker.py`."""

import equinox as eqx
import jax
import jax.numpy as jnp

from covey.nets import MessageNetwork


class Talker(MessageNetwork):
    name = "talker"
    any_team_size = True

    edge: eqx.nn.Linear
    encoder: eqx.nn.Linear
    cell: eqx.nn.GRUCell
    sender: eqx.nn.Linear
    head: eqx.nn.Linear
    edge_width: int = 32  # a field with a default is a setting, as in `--set net.edge_width=16`

    def __init__(self, key, inputs, width, outputs):
        keys, size = jax.random.split(key, 5), inputs.messages.shape[1]
        self.edge = eqx.nn.Linear(2 + size, self.edge_width, key=keys[0])
        self.encoder = eqx.nn.Linear(inputs.features.size + self.edge_width, width, key=keys[1])
        self.cell = eqx.nn.GRUCell(width, width, key=keys[2])
        self.sender = eqx.nn.Linear(width, size, key=keys[3])
        self.head = eqx.nn.Linear(width, outputs, key=keys[4])

    def step(self, hidden, inputs):
        offsets = 5 * (inputs.fields["mates"][:, :2] - inputs.fields["pose"][:2])
        edges = jax.nn.relu(jax.vmap(self.edge)(jnp.hstack([offsets, inputs.messages])))
        pooled = (inputs.heard[:, None] * edges).sum(axis=0) / jnp.maximum(inputs.heard.sum(), 1)
        return self.cell(jax.nn.relu(self.encoder(jnp.concatenate([inputs.features, pooled]))), hidden)

    def message(self, hidden, inputs):
        return jnp.tanh(self.sender(hidden))

    def scores(self, hidden, inputs):
        return self.head(hidden)
