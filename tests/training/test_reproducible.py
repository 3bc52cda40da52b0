"""One seed gives the same bits on any number of cores. Run as a program, this prints the checksums to compare."""

import json
import os
import subprocess
import sys
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from covey import compiler
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.training import reproducible
from covey.training.loop import Training

RUNS = {
    "rware": {},
    "navigation": {"algo.name": "masac", "algo.shards": 4, "algo.batch": 64, "net.name": "rnn", "world.kernel": "jax"},
}


def long_sums(x, weight):
    """The gradient of a layer, as a user might write one, within a loop."""

    def loss(weight):
        return jax.lax.map(lambda x: (jnp.tanh(x @ weight) ** 2).sum(), x).sum()

    return *jax.value_and_grad(loss)(weight), x.sum(axis=(0, 1))


def checksum(tree):
    return zlib.crc32(b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(tree)))


def test_a_call_keeps_the_values_of_products_with_any_axes():
    left, right = np.random.default_rng(0).normal(size=(2, 2, 3, 4, 5)).astype(np.float32)

    def product(left, right):
        return jax.lax.dot_general(left, right, (((3, 0), (3, 0)), ((2,), (2,))))

    expected = np.einsum("aibc,ajbc->bij", left, right)
    np.testing.assert_allclose(reproducible.call(jax.jit(product), left, right), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="pins a process to one core")
def test_one_core_and_many_give_the_same_bits():
    def checksums(pin, **variables):
        program = f"import os, runpy; {pin}; runpy.run_path({__file__!r}, run_name='__main__')"
        users = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "False", "XLA_FLAGS": ""}
        return json.loads(subprocess.check_output([sys.executable, "-c", program], env=os.environ | users | variables))

    one = checksums("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", JAX_NUM_CPU_DEVICES="1")
    assert checksums("pass", JAX_NUM_CPU_DEVICES="2", PJRT_NPROC="8") == one  # which sets XLA's number of threads


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    layer = compiler.jit(lambda *given: reproducible.call(long_sums, *given), on_cpu=reproducible.XLA_OPTIONS)
    found = {"layer": checksum(layer(rng.normal(size=(2, 12_800, 48)), rng.normal(0, 0.1, (48, 32))))}
    for task, keys in RUNS.items():
        settings = resolve(REGISTRY, task, None, keys)
        training = Training(settings.training_env, settings.net, settings.algo, {0: None}, settings.run.steps)
        for _ in range(2):
            training.advance()
        found[task] = checksum(training.states())
    print(json.dumps(found))
