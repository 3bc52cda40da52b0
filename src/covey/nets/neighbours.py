"""A robot's view of its nearest team-mates, which lets a policy run on a larger team than it was trained on."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.nets.features import own_pose
from covey.tasks.fields import MATE_KINDS, Kind, Layout, Slot


def fits(seen: Layout, read: Layout) -> bool:
    """Whether what is `seen` is what a policy reads, but for more team-mates."""
    if seen.mates is None or read.mates is None or seen.mates.shape[0] <= read.mates.shape[0]:
        return seen == read
    count = read.mates.shape[0]

    def narrowed(slot: Slot) -> Slot:
        own = _own_rows(slot)
        return slot if own is None else slot._replace(shape=(own + count, *slot.shape[1:]))

    return tuple(map(narrowed, seen.slots)) == read.slots


def nearest(seen: Layout, read: Layout, observation: Float[Array, "*batch seen"]) -> Float[Array, "*batch read"]:
    """As many team-mates as the policy reads, nearest first, in every field."""
    if seen.mates is None or read.mates is None:
        return observation
    parts, batch = seen.split(observation), observation.shape[:-1]
    offsets = parts[seen.mates.name][..., :2]
    if seen.mates.kind is not Kind.MATE_OFFSETS:
        offsets -= own_pose(seen, parts, batch)[..., None, :2]
    gaps = (offsets**2).sum(axis=-1)
    # Counting who is nearer is far quicker than sorting and gathering, for so few. A tie goes to the earlier.
    earlier = np.tri(gaps.shape[-1], k=-1, dtype=bool)
    theirs, mine = gaps[..., None, :], gaps[..., None]
    rank = jnp.where(earlier, theirs <= mine, theirs < mine).sum(axis=-1)
    chosen = rank[..., None, :] == np.arange(read.mates.shape[0])[:, None]

    def picked(slot: Slot) -> Float[Array, "..."]:
        values, own = parts[slot.name], _own_rows(slot)
        if own is None:
            return values
        mates = jnp.where(chosen[..., None], values[..., None, own:, :], 0).sum(axis=-2)
        return jnp.concatenate([values[..., :own, :], mates], axis=-2)

    return jnp.concatenate([picked(slot).reshape(*batch, -1) for slot in seen.slots], axis=-1)


def _own_rows(slot: Slot) -> int | None:
    """How many rows of a field come before the team-mates'. None if it has none of theirs."""
    if slot.kind is Kind.CAPABILITIES and slot.shape[0] > 1:
        return 1
    return 0 if slot.kind in MATE_KINDS else None
