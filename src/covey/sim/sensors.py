"""The robot's own sensors. Their default noise is the official simulator's."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from covey.sim.constants import (
    BODY_DIAMETER,
    COUNTS_PER_METRE,
    ENCODER_NOISE,
    GYRO_NOISE,
    MAX_RANGE,
    NO_HIT,
    RANGE_NOISE,
    RAY_ANGLES,
    RAY_ORIGINS,
    SENSING_CENTRE,
    TICK,
    WHEEL_BASE,
)
from covey.sim.motion import Command, Pose, Vector, direction, wheel_speeds, wrap
from covey.sim.presets import Disturbances
from covey.sim.solids import Solids, meets

Ranges = Float[Array, "robots 7"]
Path = Float[Array, "ticks+1 robots 3"]


def ranges(poses: Float[Array, "robots 3"], segments: Float[Array, "segments 2 2"], spread: ArrayLike = 0.0) -> Ranges:
    """Noise-free range readings. Rays hit the segments and other robots, but not the arena's edge.

    A ray also hits a robot that lies within `spread` radians of it. Segments are virtual, so no real beam meets them.
    """
    pose = Pose.unpack(poses[None])  # each coordinate is [robots, 1], to spread over the rays
    centre, origin = pose.ahead(SENSING_CENTRE), _ray_origins(pose)
    ray = direction(wrap(pose.heading + RAY_ANGLES))

    # The robots or segments that a ray may hit lie along a new leading axis.
    to_robot = Vector(centre.x[:, None], centre.y[:, None]).minus(origin)
    half_chord_squared = (BODY_DIAMETER / 2) ** 2 - to_robot.dot(ray.left()) ** 2
    distance = to_robot.dot(ray) - jnp.sqrt(jnp.maximum(half_chord_squared, 0))
    margin = jnp.tan(spread) * to_robot.dot(ray)
    in_beam = half_chord_squared + margin * (BODY_DIAMETER + margin) >= 0
    hit = in_beam & (distance >= 0) & ~np.eye(len(poses), dtype=bool)[..., None]
    nearest = jnp.where(hit, distance, jnp.inf).min(axis=0)
    if len(segments):
        first, last = (Vector(*segments[:, end].T[..., None, None]).minus(origin) for end in (0, 1))
        first_side, last_side = first.dot(ray.left()), last.dot(ray.left())
        crosses = (first_side * last_side <= 0) & (first_side != last_side)
        distance = first.dot(last.left()) / jnp.where(crosses, first_side - last_side, 1)
        nearest = jnp.minimum(nearest, jnp.where(crosses & (distance >= 0), distance, jnp.inf).min(axis=0))
    return jnp.where(nearest <= MAX_RANGE, nearest, NO_HIT)


def blocked(poses: Float[Array, "robots 3"], solids: Solids) -> Bool[Array, "robots 7"]:
    """Which rays start in a solid, or across one from their robot's centre. They start beyond its body's radius."""
    pose = Pose.unpack(poses[None])
    return meets(solids, pose.centre, _ray_origins(pose))


def _ray_origins(pose: Pose) -> Vector:
    centre, forward = pose.ahead(SENSING_CENTRE), pose.forward
    return centre.along(forward, RAY_ORIGINS[:, 0]).along(forward.left(), RAY_ORIGINS[:, 1])


def noisy(exact: Ranges, world: Disturbances, key: PRNGKeyArray) -> Ranges:
    dropout_key, noise_key = jax.random.split(key)
    uniform, normal = jax.random.uniform(dropout_key, exact.shape), jax.random.normal(noise_key, exact.shape)
    # Where a hit is not dropped, the same draw is still uniform, and says whether it is an outlier, and which.
    outlier = (uniform - world.ray_dropout) / max(world.ray_outliers * (1 - world.ray_dropout), 1e-9)
    measured = jnp.clip(exact * (1 + RANGE_NOISE * normal) + (world.ray_bias + world.ray_noise * normal), 0, MAX_RANGE)
    hit = jnp.where(uniform < world.ray_dropout, NO_HIT, jnp.where(outlier < 1, MAX_RANGE * outlier, measured))
    spurious = jnp.where(uniform < world.ray_spurious, MAX_RANGE / max(world.ray_spurious, 1e-9) * uniform, NO_HIT)
    return jnp.where(exact == NO_HIT, spurious, hit)


def encoders(path: Path, world: Disturbances, key: PRNGKeyArray) -> Float[Array, "robots 2"]:
    """The counts of the left and right wheels along a path."""
    speed, turn = _velocities(path)
    rims = wheel_speeds(Command(speed, turn * (world.encoder_base / WHEEL_BASE)))
    counts = COUNTS_PER_METRE * TICK * jnp.stack(rims, axis=-1)
    noise = ENCODER_NOISE * jnp.sqrt(jnp.maximum(jnp.abs(counts), 1)) * jax.random.normal(key, counts.shape)
    counts = jnp.round(counts + noise)
    if world.encoder_stale:
        # A run of stale readings at the end holds back those ticks' counts. The counts that the time step before held
        # back arrive in this one; it is not known here, so this time step's first ticks stand in for its last.
        stale = jax.random.bernoulli(jax.random.fold_in(key, 1), world.encoder_stale, (2, *speed.shape))
        arriving, held_back = jnp.cumprod(stale, axis=-1)[..., None]
        counts *= 1 + arriving - held_back[:, ::-1]
    return counts.sum(axis=1)


def gyro(path: Path, key: PRNGKeyArray) -> Float[Array, "robots 1"]:
    """The rate of turn in a path's last tick."""
    turn = _velocities(path[-2:]).turn
    return turn + GYRO_NOISE * jax.random.normal(key, turn.shape)


def _velocities(path: Path) -> Command:
    before, after = Pose.unpack(path[:-1]), Pose.unpack(path[1:])
    return Command(
        after.centre.minus(before.centre).dot(before.forward) / TICK, wrap(after.heading - before.heading) / TICK
    )
