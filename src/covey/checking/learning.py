"""Trying a few updates of a user's algorithm and network."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from covey.config.settings import TrainingSettings
from covey.errors import CoveyError, place_of
from covey.training.loop import Training

UPDATES = 2


def checks(settings: TrainingSettings) -> Iterator[str]:
    algo = settings.algo
    training = Training(settings.training_env, settings.net, algo, {0: None}, UPDATES * algo.envs * algo.rollout)
    before = jax.tree.leaves(training.policies())
    while training.done < training.updates:
        training.advance()
    context, *_ = training.states()[0].context.values()  # every side has the same schedule
    learning = algo.lr_schedule(context._replace(updates=jnp.int32(UPDATES - 1))) > 0
    if learning and all(map(np.array_equal, before, jax.tree.leaves(training.policies()))):
        raise CoveyError(
            f"{place_of(type(algo).loss)}: {UPDATES} updates left the policy's weights as they were. The loss must "
            "depend on params.policy, outside any stop_gradient or argmax."
        )
    yield f"In {UPDATES} updates of {algo.name} with the network {settings.net.name}, every number stays finite."
