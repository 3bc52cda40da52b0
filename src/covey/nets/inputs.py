"""From an observation's named fields to the flat inputs of a network."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.env import Env
from covey.nets import neighbours
from covey.nets.distributions import distribution_of
from covey.nets.features import History, derive
from covey.nets.networks import NetSettings, Sizes
from covey.tasks.fields import Kind, Slot

Columns = dict[Slot | None, list[Array]]


def read(
    env: Env, trained_in: Env, settings: NetSettings, history: History, observation: Float[Array, "*batch size"]
) -> tuple[History, Columns, Array | None]:
    """Return the next history, each field's features, and the network's extra inputs, if it has any."""
    network, batch, layout = settings.network, observation.shape[:-1], trained_in.layout
    layout = env.layout if network.any_team_size else layout
    parts = neighbours.view(env.layout, layout, env.layout.split(observation), batch, settings.mates == "nearest")
    if (extra := network.extra_inputs(settings, trained_in, layout, parts, batch)) is not None:
        layout, parts = neighbours.without_mates(layout, parts)
    if settings.features == "raw":
        return history, {slot: [parts[slot.name].reshape(*batch, -1)] for slot in layout.slots}, extra
    fine = settings.features == "fine"
    return *derive(trained_in.world, layout, distribution_of(trained_in), history, parts, fine), extra


def joined(columns: Columns, extra: Array | None) -> Float[Array, "*batch inputs"]:
    own = jnp.concatenate([column for field in columns.values() for column in field], axis=-1)
    return own if extra is None else jnp.concatenate([own, extra.reshape(*own.shape[:-1], -1)], axis=-1)


@cache
def sizes(env: Env, settings: NetSettings) -> Sizes:
    distribution, found = distribution_of(env), []

    def measure() -> None:
        _, columns, extra = read(env, env, settings, History.start(distribution, ()), jnp.zeros(env.layout.size))
        stops = np.cumsum([0, *(sum(column.size for column in field) for field in columns.values())]).tolist()
        places = {slot and slot.kind: range(*stops[index : index + 2]) for index, slot in enumerate(columns)}
        own, row = stops[-1], 0 if extra is None else extra.shape[-1]
        capabilities, mask, links = (places.get(x, range(0)) for x in (Kind.CAPABILITIES, Kind.ACTION_MASK, Kind.LINKS))
        size = joined(columns, extra).size
        found.append(Sizes(size, distribution.scores, capabilities, mask, links, own, row, env.layout))

    jax.eval_shape(measure)
    return found[0]
