"""PPO under a limit on a cost. As in RCPO (Tessler et al., 2019), one critic values the penalised reward."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.algorithm import Diagnostics, Params, Scalar, TrainContext
from covey.algorithms.exploration import Exploration
from covey.algorithms.ppo import PPO, Batch
from covey.algorithms.rollout import Active, PerStep, Rollout
from covey.errors import CoveyError
from covey.nets.policy import Policy

MAX_LOG_CHANGE = 7.0  # from the first multiplier. Without a bound, it would sink for as long as the limit is slack
GREEDY_EVERY = 8  # environments
LOGGED = ("multiplier", "greedy_cost")


class Multiplier(NamedTuple):
    """A PI controller (Stooke et al., 2020) moves its logarithm, so the scales of rewards and costs do not matter."""

    value: Scalar
    integral: Scalar
    measured: Scalar  # the mean cost of the greedy episodes that ended last
    running: Float[Array, " envs"]  # the cost so far of those that are under way


class CostBatch(NamedTuple):
    samples: Batch
    cost: Float[Array, "time envs"]  # this and the next are 0 in the environments that explore
    ended: Bool[Array, "time envs"]

    @property
    def active(self) -> Active:
        return self.samples.active


@dataclass(frozen=True, kw_only=True)
class LagrangianPPO(PPO):
    """The limit is for the greedy policy, which is the one that is exported. So a few environments play that one."""

    name: str = "ppo-lagrangian"
    cost: str = "cost"
    """The name of the task's signal that is limited."""
    cost_limit: Annotated[float, Interval(gt=0, le=1e9)] = 1.0
    """The limit on a robot's total cost in an episode, as a mean over robots and greedy episodes."""
    multiplier: Annotated[float, Interval(gt=0, le=1e6)] = 0.1
    """The Lagrange multiplier at the start of training: the reward that one unit of cost takes away."""
    multiplier_rate: Annotated[float, Interval(gt=0, le=10)] = 0.1
    """The integral gain. Each update adds this times the cost's relative excess to the multiplier's logarithm."""
    multiplier_gain: Annotated[float, Interval(ge=0, le=10)] = 0.7
    """The proportional gain, which damps the multiplier's oscillation."""

    def init(self, rng: Generator, policy: Policy) -> Params:
        if self.cost not in (known := policy.side.env.summed_signals):
            raise CoveyError(
                f"{self.name} limits the signal {self.cost!r}, and {policy.env.task.name} has "
                f"{', '.join(known) or 'no signal with one number for each robot'}. Return it from the task's method "
                "signals, or name another as algo.cost."
            )
        for name in set(LOGGED) & set(policy.side.env.metric_names):
            raise CoveyError(f"Rename the metric {name!r}: {self.name} logs a value of its own under that name.")
        if self.envs < 2 * self.shards:
            raise CoveyError(
                f"{self.name} needs two environments in each shard, as one plays greedily. Raise algo.envs."
            )
        return super().init(rng, policy)

    def init_state(self) -> Multiplier:
        return Multiplier(jnp.asarray(self.multiplier, float), jnp.zeros(()), jnp.zeros(()), jnp.zeros(self.envs))

    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> Any:
        distribution = params.policy.distribution

        def noise(key: PRNGKeyArray, shape: tuple[int, int, int]) -> Array:
            return distribution.noise(key, (*shape, distribution.size)) * ~_greedy(shape[1])[:, None, None]

        steps = self._play(params, context, run_rollout, Exploration(noise, distribution.sample))
        samples = self._batch(steps._replace(reward=steps.reward - context.state.value * steps.signals[self.cost]))
        greedy, cost = _greedy(steps.first.shape[1]), steps.signals[self.cost].mean(axis=-1, where=steps.active)
        samples = samples._replace(advantage=samples.advantage * ~greedy[:, None])  # their actions were not drawn
        return CostBatch(samples, cost * greedy, (steps.terminated | steps.truncated) & greedy)

    def returns(self, batch: Any) -> PerStep:
        return super().returns(batch.samples)

    def loss(self, params: Params, context: TrainContext, batch: Any) -> tuple[Scalar, Diagnostics]:
        loss, logged = super().loss(params, context, batch.samples)
        return loss, logged | dict(zip(LOGGED, (context.state.value, context.state.measured), strict=True))

    def update_state(self, context: TrainContext, batch: Any, logged: Diagnostics) -> Multiplier:
        before, episodes = context.state, batch.ended.sum()
        unfinished = batch.ended[::-1].cumsum(axis=0)[::-1] == 0  # the time steps whose episode is still under way
        running = before.running * unfinished[0] + (batch.cost * unfinished).sum(axis=0)
        measured = (before.running * ~unfinished[0] + (batch.cost * ~unfinished).sum(axis=0)).sum() / episodes
        excess = jnp.clip(measured / self.cost_limit - 1, -1, 1)
        integral = jnp.clip(before.integral + self.multiplier_rate * excess, -MAX_LOG_CHANGE, MAX_LOG_CHANGE)
        after = Multiplier(
            self.multiplier * jnp.exp(integral + self.multiplier_gain * excess), integral, measured, running
        )
        return jax.tree.map(partial(jnp.where, episodes > 0), after, before._replace(running=running))


def _greedy(envs: int) -> Bool[np.ndarray, " envs"]:
    return np.arange(envs) % GREEDY_EVERY == 1
