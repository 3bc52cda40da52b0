"""C++ versions of two small loops on which XLA spends most of its time between operations."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn
from jaxtyping import Array, ArrayLike, Float, Key, UInt32

from covey.native.targets import Library
from covey.sim.world import World

LIBRARY = Library(Path(__file__).parent, ("newton_schulz", "threefry"))

Stack = Float[Array, "matrices rows columns"]
Keys = Key[Array, "*batch"]


def usable(world: World) -> bool:
    """The first call builds the kernel."""
    return world.kernel != "jax" and not LIBRARY.why_unavailable()


def newton_schulz(stack: Stack, coefficients: Float[Array, "3"], steps: int) -> Stack:
    """The iterations of Optax's Muon, for matrices that it has normalised."""
    if stack.shape[1] > stack.shape[2]:
        return newton_schulz(stack.mT, coefficients, steps).mT
    result = jax.ShapeDtypeStruct(stack.shape, stack.dtype)
    call = jax.ffi.ffi_call(LIBRARY.target("newton_schulz"), result, vmap_method="sequential")
    return call(stack, coefficients, steps=np.int32(steps))


def native_random(equation: JaxprEqn) -> Callable[..., Array] | None:
    """A function that gives the same bits as this equation, if it draws from JAX's default generator."""
    name, shape = equation.primitive.name, equation.params.get("shape", ())
    if name not in ("random_bits", "random_split", "random_fold_in") or equation.params.get("bit_width", 32) != 32:
        return None
    key_type: Any = equation.invars[0].aval
    if key_type.dtype.name != "key<fry>" or not jax.config.values["jax_threefry_partitionable"]:
        return None

    def children(keys: Keys, first: ArrayLike = 0) -> Keys:
        return jax.random.wrap_key_data(_threefry(keys, first, shape, 2), impl="threefry2x32")

    return (lambda keys: _threefry(keys, 0, shape, 1)[..., 0]) if name == "random_bits" else children


def _threefry(keys: Keys, first: ArrayLike, shape: tuple[int, ...], words: int) -> UInt32[Array, "... words"]:
    batch = jnp.broadcast_shapes(keys.shape, jnp.shape(first))
    result = jax.ShapeDtypeStruct((*batch, math.prod(shape), words), np.uint32)
    call = jax.ffi.ffi_call(LIBRARY.target("threefry"), result, vmap_method="broadcast_all")
    data = jnp.broadcast_to(jax.random.key_data(keys), (*batch, 2))
    return call(data, jnp.broadcast_to(jnp.asarray(first, np.uint32), batch)).reshape(*batch, *shape, words)
