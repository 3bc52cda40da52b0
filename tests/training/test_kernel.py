"""Training's native loops against JAX's and Optax's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import native_calls

from covey.algorithms.ppo import PPO
from covey.sim.world import World
from covey.training import kernel
from covey.training.optimisers import optimiser
from covey.training.rewriting import traced_with


@pytest.fixture(autouse=True)
def built(needs_native):
    assert kernel.usable(World())


def draws(key):
    keys = jax.random.split(key, (3, 6))
    folded = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.array([0, 7, 2**32 - 1], jnp.uint32))
    looped = jax.lax.map(lambda key: jax.random.permutation(key, 5), folded)
    sizes = [
        jax.vmap(lambda key, size=size: jax.random.bits(key, size))(keys[1]) for size in ((), (0,), (16,), (5, 11))
    ]
    return jax.random.key_data(keys), looped, sizes, jax.random.bits(key, (9,), jnp.uint8)


def test_random_numbers_are_jaxs_bit_for_bit():
    def native(key):
        return traced_with(kernel.native_random, draws, key)[0]()

    key = jax.random.key(2**31 - 5)
    assert native_calls(native, key) >= 8
    jax.tree.map(assert_array_equal, jax.jit(native)(key), jax.jit(draws)(key))
    assert native_calls(native, jax.random.key(0, impl="rbg")) == 0
    with jax.threefry_partitionable(False):
        assert native_calls(lambda key: native(key), key) == 0


def test_muon_takes_the_same_steps():
    rng = np.random.default_rng(0)
    gradients = [np.float32(rng.normal(size=shape)) for shape in [(16, 40), (45, 17), (3, 32, 32), (67, 67), (40,)]]
    native, plain = (optimiser(PPO(optimiser="muon"), x) for x in (True, False))
    state = plain.init(gradients)
    assert native_calls(native.update, gradients, state) == 4
    for ours, theirs in zip(*(jax.jit(x.update)(gradients, state)[0] for x in (native, plain)), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
