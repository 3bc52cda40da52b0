"""What a policy reads of its team-mates, which lets it run on another team or radio than it was trained with."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.nets.features import Parts, own_pose
from covey.tasks.fields import MISSING, Kind, Layout, Slot


def fits(seen: Layout, read: Layout, any_team: bool = False) -> bool:
    """Whether what is `seen` is what a policy reads, but for more team-mates and for the radio."""

    def outline(layout: Layout) -> list[Slot]:
        return [slot for slot in layout.with_mates(1).slots if slot.kind is not Kind.LINKS]

    enough = seen.mate_count == read.mate_count or (seen.mate_count > read.mate_count and seen.mates is not None)
    return (enough or any_team) and outline(seen) == outline(read)


def view(seen: Layout, read: Layout, parts: Parts, batch: tuple[int, ...], by_distance: bool = False) -> Parts:
    """As many team-mates as the policy reads. If it reads links and there are none, every message is fresh."""
    if by_distance or seen.mate_count != read.mate_count:
        parts = _nearest(seen, parts, read.mate_count, batch)
    return {x.name: parts[x.name] if x.name in parts else jnp.zeros((*batch, *x.shape)) for x in read.slots}


def alone(layout: Layout, parts: Parts) -> tuple[Layout, Parts]:
    """Without any team-mate."""
    slots = tuple(slot for slot in layout.with_mates(0).slots if slot.own_rows != 0)
    own = {x.name: parts[x.name][..., : x.own_rows, :] for x in layout.slots if x.own_rows}
    return Layout(slots), parts | own


def _nearest(seen: Layout, parts: Parts, count: int, batch: tuple[int, ...]) -> Parts:
    """Nearest first, in every field, and the missing last."""
    if seen.mates is None:
        return parts
    offsets = parts[seen.mates.name][..., :2]
    if seen.mates.kind is not Kind.MATE_OFFSETS:
        offsets -= own_pose(seen, parts, batch)[..., None, :2]
    gaps = (offsets**2).sum(axis=-1)
    if seen.links:
        gaps = jnp.where(parts[seen.links.name][..., 0] == MISSING, jnp.inf, gaps)
    # Counting who is nearer is far quicker than sorting and gathering, for so few. A tie goes to the earlier.
    earlier = np.tri(gaps.shape[-1], k=-1, dtype=bool)
    theirs, mine = gaps[..., None, :], gaps[..., None]
    rank = jnp.where(earlier, theirs <= mine, theirs < mine).sum(axis=-1)
    chosen = rank[..., None, :] == np.arange(count)[:, None]

    def picked(slot: Slot) -> Float[Array, "..."]:
        values, own = parts[slot.name], slot.own_rows
        if own is None:
            return values
        mates = jnp.where(chosen[..., None], values[..., None, own:, :], 0).sum(axis=-2)
        return jnp.concatenate([values[..., :own, :], mates], axis=-2)

    return {slot.name: picked(slot) for slot in seen.slots}
