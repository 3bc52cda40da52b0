"""Selecting the team-mates that a policy reads, so that it can run with another team size or radio."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.nets.features import Parts, own_pose
from covey.tasks.fields import MISSING, Kind, Layout, Slot


def fits(observed: Layout, expected: Layout, any_team: bool = False) -> bool:
    """Whether a policy that expects one layout can read the observed one, which may differ in team size and radio."""

    def outline(layout: Layout) -> list[Slot]:
        return [slot for slot in layout.with_mates(1).slots if slot.kind is not Kind.LINKS]

    spare = observed.mate_count - expected.mate_count
    enough = spare == 0 or (spare > 0 and observed.mates is not None)
    return (enough or any_team) and outline(observed) == outline(expected)


def view(observed: Layout, expected: Layout, parts: Parts, batch: tuple[int, ...], by_distance: bool = False) -> Parts:
    """Return the fields in the expected layout, keeping the nearest team-mates. Missing links count as fresh."""
    if by_distance or observed.mate_count != expected.mate_count:
        parts = _nearest(observed, parts, expected.mate_count, batch)
    return {x.name: parts[x.name] if x.name in parts else jnp.zeros((*batch, *x.shape)) for x in expected.slots}


def without_mates(layout: Layout, parts: Parts) -> tuple[Layout, Parts]:
    """Remove every team-mate's row from the layout and the fields."""
    slots = tuple(slot for slot in layout.with_mates(0).slots if slot.own_rows != 0)
    own = {x.name: parts[x.name][..., : x.own_rows, :] for x in layout.slots if x.own_rows}
    return Layout(slots), parts | own


def _nearest(observed: Layout, parts: Parts, count: int, batch: tuple[int, ...]) -> Parts:
    """Keep the `count` nearest team-mates in every field, nearest first. Unheard team-mates come last."""
    if observed.mates is None:
        return parts
    offsets = parts[observed.mates.name][..., :2]
    if observed.mates.kind is not Kind.MATE_OFFSETS:
        offsets -= own_pose(observed, parts, batch)[..., None, :2]
    gaps = (offsets**2).sum(axis=-1)
    if observed.links:
        gaps = jnp.where(parts[observed.links.name][..., 0] == MISSING, jnp.inf, gaps)
    # For so few team-mates, ranking by comparisons is far quicker than a sort. A tie goes to the lower index.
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

    return {slot.name: picked(slot) for slot in observed.slots}
