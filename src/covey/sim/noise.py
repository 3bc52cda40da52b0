"""Normal noise from a hash of a seed and a counter, cheap enough to draw at every tick. JAX's own generator would
cost several times as much as the rest of a step.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, UInt32

Seed = UInt32[Array, "*batch"]

GOLDEN = np.uint32(0x9E3779B9)  # 2^32 over the golden ratio, which spreads neighbouring counters evenly


def random_word(seed: Seed, counter: ArrayLike) -> Seed:
    """Hash a seed and a counter into 32 random bits, with Chris Wellons's lowbias32."""
    word = seed + GOLDEN * jnp.asarray(counter, jnp.uint32)
    word = (word ^ word >> 16) * np.uint32(0x7FEB352D)
    word = (word ^ word >> 15) * np.uint32(0x846CA68B)
    return word ^ word >> 16


def normal(seed: Seed, count: int) -> Float[Array, "*batch count"]:
    """Draw independent, nearly normal numbers. Their CDF is within 0.003 of the normal's, and none exceeds 4.31."""
    index = np.arange(count, dtype=np.uint32)
    half_word = random_word(seed[..., None], index // 2) >> 16 * (index % 2) & 0xFFFF
    u = (half_word.astype(jnp.float32) + 0.5) / 2**15 - 1
    # Read as an integer, a float is linear between powers of 2, which makes a rough logarithm.
    log2 = jax.lax.bitcast_convert_type(1 - u * u, jnp.int32).astype(jnp.float32) / 2**23 - 127
    # A least-squares fit to the normal quantile of (u + 1) / 2.
    return u * (((1.0984677e-4 * log2 - 1.505531e-3) * log2 - 0.25250706) * log2 + 1.2233053)
