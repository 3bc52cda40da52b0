"""A gradient through fused layers and through XLA's, by width, on one core. It decides the widest that is fused."""

import statistics
import time

import jax
import numpy as np
from common import report, save, use_cores

from covey import fusion
from covey.fusion import graph
from covey.nets.layers import GRU, DenseBlock, MinGRU

TIME, SEQUENCES = 71, 32  # a shard's minibatch in Warehouse


def compare(layer, width):
    rng = np.random.default_rng(0)
    xs, first = jax.device_put(np.float32(rng.normal(size=(TIME, SEQUENCES, width)))), np.zeros((TIME, SEQUENCES), bool)
    module = DenseBlock(rng, [width] * 3) if layer == "dense" else {"gru": GRU, "mingru": MinGRU}[layer](rng, width)

    def loss(module, xs, fused):
        def step(hidden, x):
            return (hidden := module(hidden, x)), hidden

        with fusion.enabled(fused):
            if layer == "dense":
                return (fusion.rowwise(module, xs.shape[:-1], xs) ** 2).sum()
            return (fusion.scan(step, (SEQUENCES,), xs[0], xs, lambda: module.unroll(xs[0], xs, first)) ** 2).sum()

    gradient = jax.jit(jax.grad(loss, (0, 1)), static_argnums=2)

    def seconds(fused):
        began = time.perf_counter()
        jax.block_until_ready(gradient(module, xs, fused))
        return time.perf_counter() - began

    rounds = [(seconds(True), seconds(False)) for _ in range(11)][1:]
    # Two operations a weight going forwards, and four going back.
    operations = 6 * TIME * SEQUENCES * sum(leaf.size for leaf in jax.tree.leaves(module))
    native, xla = (operations / statistics.median(times) / 1e9 for times in zip(*rounds, strict=True))
    return report(layer=layer, width=width, native_gflops=native, xla_gflops=xla, ratio=native / xla)


if __name__ == "__main__":
    use_cores(1)
    graph.MAX_WEIGHTS = graph.MAX_NUMBERS = 2**30
    save("layers", [compare(layer, width) for layer in ("gru", "mingru", "dense") for width in (32, 64, 128, 256, 512)])
