"""Refusing a run that cannot fit, before anything is allocated or compiled."""

from functools import cache

import jax

from covey import devices
from covey.algorithms.algorithm import Algorithm
from covey.env import Env
from covey.errors import CoveyError
from covey.nets.layers import SHAPES_ONLY
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.training import hosts
from covey.training.update import init_params

COPIES = 4  # of each weight: itself, its gradient, and the optimiser's two moments


@cache
def needs(env: Env, net: NetSettings, algo: Algorithm) -> dict[str, int]:
    """The bytes of training's largest arrays, by the settings that decide them. Their sum is a lower bound."""
    params = jax.eval_shape(lambda: init_params(algo, SHAPES_ONLY, Policy.create(SHAPES_ONLY, env, net)))
    samples, inputs = algo.rollout * env.robots, params.policy.sizes.inputs
    # Every matrix leaves a row of outputs for the backward pass. Individual weights have an axis of robots.
    outputs = sum(x.shape[-1] for x in jax.tree.leaves(params.policy) if x.ndim == 2 + net.individual)
    setting, kept = algo.buffer().size(algo.envs)
    numbers = {
        "net.width or net.hyper_width": COPIES * sum(x.size for x in jax.tree.leaves(params)),
        f"{setting} or algo.rollout": kept * samples * inputs,
        "net.width or algo.rollout": algo.buffer().minibatch_size(algo.envs) * samples * outputs,
    }
    return {settings: 4 * count for settings, count in numbers.items()}


def capacity() -> int:
    """Bytes on the devices that would share a run. Hosts take equal shares, so the smallest decides for all."""
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices()]
    return min(hosts.exchange(sum(limits) or devices.memory_bytes())) * jax.process_count()


def require(parts: dict[str, int], runs: int = 1) -> None:
    """Raise unless that many runs fit in memory at once."""
    total, available = runs * sum(parts.values()), capacity()
    if total > available:
        subject = "This run needs" if runs == 1 else f"{runs} such runs at once need"
        raise CoveyError(
            f"{subject} at least {total / 1e9:,.1f} GB of memory, and there is {available / 1e9:,.1f} GB. "
            f"Lower {max(parts, key=parts.__getitem__)}{'' if runs == 1 else ', or train fewer at once'}."
        )
