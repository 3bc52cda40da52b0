"""JAX's random numbers, bit for bit. A key is one 64-bit word, so that it is sliced and stacked like any number."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
KEY_PARITY = 0x1BD11BDA


def join(words: np.ndarray) -> np.ndarray:
    return words[..., 0].astype(np.uint64) << 32 | words[..., 1]


def halves(keys: np.ndarray) -> np.ndarray:
    return np.stack([keys >> 32, keys], axis=-1).astype(np.uint32)


def threefry(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011)."""
    keys, counters = np.broadcast_arrays(keys, counters.astype(np.uint64))
    (high, low), (x, y) = halves(keys.ravel()).T, halves(counters.ravel()).T
    schedule = (high, low, high ^ low ^ KEY_PARITY)
    x, y = x + high, y + low
    for group in range(1, 6):
        for rotation in ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << rotation | y >> 32 - rotation) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return join(np.stack([x, y], axis=-1)).reshape(keys.shape)


def children(keys: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Split the keys. `shape` is the keys' shape, followed by the shape of each one's children."""
    return threefry(keys[..., None], np.arange(math.prod(shape[keys.ndim :]))).reshape(shape)


def random_bits(keys: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    words = halves(children(keys, shape))
    return words[..., 0] ^ words[..., 1]


def shift_right(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A logical shift: zeros come in from the left, whatever the sign."""
    unsigned = f"u{values.itemsize}"
    return (values.astype(unsigned) >> places.astype(unsigned)).astype(values.dtype)


def erf_inv(values: np.ndarray) -> np.ndarray:
    x = values.astype(float)
    inside = np.abs(x) < 1
    roots = np.vectorize(NormalDist().inv_cdf, [float])(np.where(inside, x + 1, 1) / 2) / math.sqrt(2)
    roots = np.where(np.abs(x) < 1e-6, x * math.sqrt(math.pi) / 2, roots)  # adding 1 would lose these
    return np.where(inside, roots, np.where(np.abs(x) == 1, x * np.inf, np.nan)).astype(values.dtype)
