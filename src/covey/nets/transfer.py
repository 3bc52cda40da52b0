"""Adapting a policy's weights to a world with another radio, so that training can continue from them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.nets.networks import Network
from covey.nets.policy import Policy


def transfer_weights(policy: Policy, blank: Policy) -> Network | None:
    """The policy's weights in the shapes of `blank`, or None if they do not fit.

    A limited radio adds inputs, whose weights start at 0. A perfect radio removes them, and their weights join the
    biases, because every message is then fresh. So while every message arrives, the policy acts as it did.
    """
    old, new = (dict(jax.tree.leaves_with_path(x.network)) for x in (policy, blank))
    if list(old) != list(new):
        return None
    links = blank.sizes.links or policy.sizes.links
    fresh = 0.0 if policy.settings.features == "raw" else 1.0
    weights = {path: np.asarray(x) for path, x in old.items()}
    for path in (resized := [path for path in old if old[path].shape != new[path].shape]):
        growth = [b - a for a, b in zip(old[path].shape, new[path].shape, strict=False)]
        if not links or sorted(map(abs, growth)) != [*[0] * (len(growth) - 1), len(links)]:
            return None
        axis, bias = int(np.flatnonzero(growth)[0]), (*path[:-1], jax.tree_util.GetAttrKey("bias"))
        if growth[axis] > 0:
            weights[path] = np.insert(weights[path], [links.start] * len(links), 0, axis)
            continue
        if bias in weights:
            weights[bias] = weights[bias] + fresh * weights[path].take(links, axis, mode="clip").sum(axis)
        weights[path] = np.compress(~np.isin(np.arange(weights[path].shape[axis]), links), weights[path], axis)
    if any(weights[path].shape != new[path].shape for path in new):
        return None
    network = jax.tree.unflatten(jax.tree.structure(blank.network), list(weights.values()))
    return network if not resized or _acts_alike(policy, blank, network, links, fresh) else None


def _acts_alike(policy: Policy, blank: Policy, network: Network, links: range, fresh: float) -> bool:
    """Whether both networks give the same outputs on random inputs. A user's network may use its inputs in any way."""
    if abs(blank.sizes.inputs - policy.sizes.inputs) != len(links):
        return False
    team = (policy.env.robots,)
    without = np.random.default_rng(0).normal(size=(*team, min(policy.sizes.inputs, blank.sizes.inputs)))
    inputs = {x.shape[-1]: jnp.asarray(x) for x in (without, np.insert(without, [links.start] * len(links), fresh, -1))}

    @jax.jit
    def outputs(network: Network, inputs: Float[Array, "robots inputs"]) -> Float[Array, "robots actions"]:
        return network.scores(network.step(network.start(team), inputs)[1], inputs)

    before, after = outputs(policy.network, inputs[policy.sizes.inputs]), outputs(network, inputs[blank.sizes.inputs])
    return np.allclose(before, after, rtol=1e-3, atol=1e-3)
