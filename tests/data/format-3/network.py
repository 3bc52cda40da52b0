"""A robot attends to its team-mates. Train it with `covey train foraging --net examples/attention.py`."""

import equinox as eqx
import jax
import jax.numpy as jnp

from covey.nets import FieldNetwork


class Attention(FieldNetwork):
    name = "attention"
    any_team_size = True  # no weight's shape depends on the number of team-mates

    own: eqx.nn.Linear
    mate: eqx.nn.MLP
    head: eqx.nn.MLP

    def __init__(self, key, inputs, width, outputs):
        keys = jax.random.split(key, 3)
        self.own = eqx.nn.Linear(inputs.features.size, width, key=keys[0])
        self.mate = eqx.nn.MLP(2, width, width, depth=1, key=keys[1])
        self.head = eqx.nn.MLP(width, outputs, width, depth=1, key=keys[2])

    def step(self, hidden, inputs):
        query = jax.nn.relu(self.own(inputs.features))
        offsets = inputs.fields["mates"][:, :2] - inputs.fields["pose"][:2]  # a row for each team-mate
        mates = jax.vmap(self.mate)(offsets)
        return query + jax.nn.softmax(mates @ query / jnp.sqrt(query.size)) @ mates

    def scores(self, hidden, inputs):
        return self.head(hidden)
