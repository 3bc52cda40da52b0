"""PPO under a limit on a cost. As in RCPO (Tessler et al., 2019), one critic values the penalised reward."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
from annotated_types import Interval
from numpy.random import Generator

from covey.algorithms.algorithm import Diagnostics, Params, Scalar, TrainContext
from covey.algorithms.ppo import PPO, Batch
from covey.algorithms.rollout import Transition
from covey.errors import CoveyError
from covey.nets.policy import Policy

MAX_LOG_CHANGE = 7.0  # from the first multiplier. Without a bound, it would sink for as long as the limit is slack


class Multiplier(NamedTuple):
    """A PI controller (Stooke et al., 2020) moves its logarithm, so the scales of rewards and costs do not matter."""

    integral: Scalar
    value: Scalar


@dataclass(frozen=True, kw_only=True)
class LagrangianPPO(PPO):
    name: str = "ppo-lagrangian"
    cost: str = "cost"
    """The name of the task's signal that is limited."""
    cost_limit: Annotated[float, Interval(gt=0, le=1e9)] = 1.0
    """The limit on a robot's total cost in an episode, as a mean over robots and episodes."""
    multiplier: Annotated[float, Interval(gt=0, le=1e6)] = 0.1
    """The Lagrange multiplier at the start of training: the reward that one unit of cost takes away."""
    multiplier_rate: Annotated[float, Interval(gt=0, le=10)] = 0.1
    """The integral gain. Each update adds this times the cost's relative excess to the multiplier's logarithm."""
    multiplier_gain: Annotated[float, Interval(ge=0, le=10)] = 1.0
    """The proportional gain, which damps the multiplier's oscillation."""

    def init(self, rng: Generator, policy: Policy) -> Params:
        if self.cost not in (known := policy.side.env.summed_signals):
            raise CoveyError(
                f"{self.name} limits the signal {self.cost!r}, and {policy.env.task.name} has "
                f"{', '.join(known) or 'no signal with one number for each robot'}. Return it from the task's method "
                "signals, or name another as algo.cost."
            )
        if "multiplier" in policy.side.env.metric_names:
            raise CoveyError(f"Rename the metric 'multiplier': {self.name} logs a value of its own under that name.")
        return super().init(rng, policy)

    def init_state(self) -> Multiplier:
        return Multiplier(jnp.zeros(()), jnp.asarray(self.multiplier, float))

    def collect(self, params: Params, context: TrainContext, run_rollout: Any) -> Batch:
        def penalised(*arguments: Any, **keywords: Any) -> Transition:
            steps = run_rollout(*arguments, **keywords)
            return steps._replace(reward=steps.reward - context.state.value * steps.signals[self.cost])

        return super().collect(params, context, penalised)  # pyright: ignore[reportArgumentType]

    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        loss, logged = super().loss(params, context, batch)
        return loss, logged | {"multiplier": context.state.value}

    def update_state(self, context: TrainContext, batch: Batch, logged: Diagnostics) -> Multiplier:
        excess, (integral, value) = jnp.clip(logged[self.cost] / self.cost_limit - 1, -1, 1), context.state
        after = jnp.clip(integral + self.multiplier_rate * excess, -MAX_LOG_CHANGE, MAX_LOG_CHANGE)
        changed, ended = self.multiplier * jnp.exp(after + self.multiplier_gain * excess), logged["episodes"] > 0
        return Multiplier(jnp.where(ended, after, integral), jnp.where(ended, changed, value))
