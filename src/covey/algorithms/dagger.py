"""DAgger: the task's expert labels every state, and the policy gradually takes over the driving."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Int
from numpy.random import Generator

from covey.algorithms.algorithm import Diagnostics, Params, ReplayAlgorithm, Scalar, TrainContext, linear_decay
from covey.algorithms.exploration import epsilon_greedy
from covey.algorithms.rollout import Active, Rollout
from covey.algorithms.unrolling import unroll
from covey.nets.distributions import MASKED
from covey.nets.policy import Policy
from covey.ranges import Range

# The expert's share of time steps in each tenth of the handover, and after it: 1, 1, 0.9, 0.72, 0.5, ..., 0.004, 0.
EXPERT_SHARES = np.append(np.cumprod([1, *(1 - np.arange(9) / 10)]), 0)


class Batch(NamedTuple):
    hidden: Float[Array, "1 envs robots width"]  # before the first time step
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    expert_actions: Int[Array, "time envs robots"]
    active: Active = None


@dataclass(frozen=True, kw_only=True)
class DAgger(ReplayAlgorithm[Batch]):
    discrete_only = True
    any_team_size = True

    name: str = "dagger"
    handover: Annotated[float, Interval(gt=0, le=1), Range(0.2, 1)] = 1.0
    """The fraction of training over which the policy takes over the driving from the expert."""
    error: Literal["cross-entropy", "squared"] = "cross-entropy"
    """The loss. `squared` is the squared error between the network's outputs and the expert's action as a one-hot
    vector."""

    def expert_share(self, context: TrainContext) -> Scalar:
        tenth = 10 * (1 - linear_decay(context, self.handover)) + 1e-4  # so that rounding cannot delay a change
        return jnp.asarray(EXPERT_SHARES)[tenth.astype(int)]

    def init(self, rng: Generator, policy: Policy) -> Params:
        return Params(policy)

    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> Batch:
        share = self.expert_share(context)
        steps = run_rollout(params.policy, explore=epsilon_greedy(0.0), expert_labels=True, expert_share=share)
        return Batch(steps.hidden, steps.inputs, steps.first, steps.expert_actions, steps.active)

    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        (_, scores), active = unroll(params.policy, batch), batch.active
        if self.error == "squared":
            error = scores - jax.nn.one_hot(batch.expert_actions, scores.shape[-1])
            where = None if active is None else active[..., None]
            loss = (jnp.where(scores == MASKED, 0, error) ** 2).mean(where=where)
        else:
            loss = -params.policy.distribution.log_prob(scores, batch.expert_actions).mean(where=active)
        agreement = (scores.argmax(axis=-1) == batch.expert_actions).mean(where=active)
        return loss, {"loss": loss, "agreement": agreement, "expert_share": self.expert_share(context)}
