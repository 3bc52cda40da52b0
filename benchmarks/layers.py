"""A gradient through native layers and through XLA's, by width, on one core. It decides which layers run in C++."""

import statistics
import time

import jax
import numpy as np
from common import report, save, use_cores

from covey.nets import kernel
from covey.nets.layers import GRU, DenseBlock, MinGRU

TIME, SEQUENCES = 71, 32  # a shard's minibatch in Warehouse


def compare(layer, width):
    rng = np.random.default_rng(0)
    xs, first = jax.device_put(np.float32(rng.normal(size=(TIME, SEQUENCES, width)))), np.zeros((TIME, SEQUENCES), bool)
    module = DenseBlock(rng, [width] * 3) if layer == "dense" else {"gru": GRU, "mingru": MinGRU}[layer](rng, width)

    @jax.jit
    @jax.grad
    def gradient(arguments):
        module, xs = arguments
        return ((module(xs) if layer == "dense" else module.unroll(xs[0], xs, first)) ** 2).sum()

    def seconds(module):
        began = time.perf_counter()
        jax.block_until_ready(gradient((module, xs)))
        return time.perf_counter() - began

    rounds = [(seconds(kernel.NATIVE[type(module)](module)), seconds(module)) for _ in range(21)][1:]
    # Two operations a weight going forwards, and four going back.
    operations = 6 * TIME * SEQUENCES * sum(leaf.size for leaf in jax.tree.leaves(module))
    native, xla = (operations / statistics.median(times) / 1e9 for times in zip(*rounds, strict=True))
    return report(layer=layer, width=width, native_gflops=native, xla_gflops=xla, ratio=native / xla)


if __name__ == "__main__":
    use_cores(1)
    assert not (reason := kernel.why_unavailable()), reason
    save("layers", [compare(layer, width) for layer in ("gru", "mingru", "dense") for width in (32, 64, 128, 256, 512)])
