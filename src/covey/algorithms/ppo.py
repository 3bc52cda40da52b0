"""PPO, in which every robot learns from its own reward. IPPO and MAPPO differ only in what the critic sees."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Bool, Float, Shaped
from numpy.random import Generator

from covey.algorithms.algorithm import Algorithm, Diagnostics, Params, Scalar, Share, TrainContext, anneal, linear_decay
from covey.algorithms.buffers import Epochs, Minibatches, OnPolicy
from covey.algorithms.exploration import Exploration
from covey.algorithms.returns import advantages, bounded_next_values
from covey.algorithms.rollout import Active, PerStep, Rollout, Transition
from covey.algorithms.unrolling import unroll_head
from covey.nets.critics import CentralCritic, LocalCritic, State
from covey.nets.distributions import ActionDistribution, Scores
from covey.nets.networks import Embedding, Inputs
from covey.nets.policy import Policy, PolicyOutput
from covey.ranges import Range


class Batch(NamedTuple):
    hidden: Float[Array, "1 envs robots width"]  # before the first time step
    inputs: Float[Array, "time envs robots inputs"]
    first: Bool[Array, "time envs"]
    actions: Shaped[Array, "time envs robots ..."]
    log_prob: PerStep
    advantage: PerStep
    value: PerStep
    target: PerStep
    expert_actions: Shaped[Array, "time envs robots ..."] | None = None  # what the task's expert would have done
    active: Active = None
    state: State = None


@dataclass(frozen=True, kw_only=True)
class PPO(Algorithm[Batch]):
    name: str = "ippo"
    epochs: Annotated[Epochs, Range(1, 3)] = 2
    """The number of passes over each rollout."""
    minibatches: Minibatches = 4
    """The number of minibatches, and so of gradient steps, in each pass."""
    gae_lambda: Annotated[Share, Range(0.7, 0.98)] = 0.9
    """The lambda of generalised advantage estimation."""
    time_limit: Literal["bootstrap", "ending"] = "bootstrap"
    """How an episode's time limit is valued. `bootstrap` adds the critic's value of the last observation, and `ending`
    treats the limit as a terminal state."""
    clip: Annotated[float, Interval(gt=0, le=1)] = 0.2
    """PPO clips the probability ratio to within this distance of 1."""
    clip_value: bool = False
    """Whether the change in the critic's value is clipped to `clip` too."""
    entropy_weight: Annotated[float, Interval(ge=0, le=10), Range(1e-3, 0.1, log=True)] = 0.02
    """The weight of the entropy bonus at the start of training."""
    final_entropy: Share = 0.0
    """The fraction of `entropy_weight` that is left at the end of training."""
    value_weight: Annotated[float, Interval(ge=0, le=100)] = 0.5
    """The weight of the critic's loss."""
    imitation_weight: Annotated[float, Interval(ge=0, le=100)] = 0.0
    """The weight, at the start of training, of the cross-entropy with the expert's actions. At 0 the expert is not
    used."""
    imitation_decay: Annotated[float, Interval(gt=0, le=1)] = 0.2
    """The fraction of training over which `imitation_weight` falls."""
    final_imitation: Share = 0.0
    """The fraction of `imitation_weight` that is left after it has fallen."""

    @property
    def any_team_size(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.name != "mappo"  # the central critic has inputs for each robot

    def init(self, rng: Generator, policy: Policy) -> Params:
        return Params(policy, (CentralCritic if self.name == "mappo" else LocalCritic)(rng, policy))

    def buffer(self) -> OnPolicy:
        return OnPolicy(self.epochs, self.minibatches)

    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> Batch:
        return self._batch(self._play(params, context, run_rollout))

    def _play(
        self, params: Params, context: TrainContext, run_rollout: Rollout, explore: Exploration | None = None
    ) -> Transition:
        def value_fn(output: PolicyOutput) -> Float[Array, "envs robots"]:
            value = params.critic(output.inputs, output.embedding, output.state)
            return context.return_stats.mean + context.return_stats.std * value

        return run_rollout(params.policy, explore=explore, value_fn=value_fn, expert_labels=self.imitation_weight > 0)

    def _batch(self, steps: Transition) -> Batch:
        ended = steps.terminated | (steps.truncated & (self.time_limit == "ending"))
        steps = steps._replace(terminated=ended, next_value=bounded_next_values(steps, self.gamma))
        advantage = advantages(steps, self.gamma, self.gae_lambda)
        return Batch(
            hidden=steps.hidden,
            inputs=steps.inputs,
            first=steps.first,
            actions=steps.actions,
            log_prob=steps.log_prob,
            advantage=(advantage - advantage.mean(where=steps.active)) / (advantage.std(where=steps.active) + 1e-8),
            value=steps.value,
            target=advantage + steps.value,
            expert_actions=steps.expert_actions,
            active=steps.active,
            state=steps.state,
        )

    def returns(self, batch: Batch) -> PerStep:
        return batch.target

    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        policy, critic = params

        def head(_: Array, embedding: Embedding, inputs: Inputs, others: tuple) -> tuple[PerStep, Diagnostics]:
            sample, of_team = others
            scores, value = policy.scores(embedding, inputs), critic.value(inputs, embedding, of_team)
            return self._robot_loss(policy.distribution, context, sample, scores, value)

        samples = batch._replace(hidden=None, inputs=None, first=None, state=None)
        terms = unroll_head(policy, head, batch, (samples, critic.of_team(batch.inputs, batch.state)))
        return jax.tree.map(lambda x: x.mean(where=batch.active), terms)

    def _robot_loss(
        self, distribution: ActionDistribution, context: TrainContext, batch: Batch, scores: Scores, value: PerStep
    ) -> tuple[PerStep, Diagnostics]:
        """The loss and the logged figures of each robot at each time step."""
        log_ratio = distribution.log_prob(scores, batch.actions) - batch.log_prob
        ratio = jnp.exp(log_ratio)
        low, high = 1 - self.clip, 1 + self.clip
        surrogate = jnp.minimum(ratio * batch.advantage, jnp.clip(ratio, low, high) * batch.advantage)
        entropy, value_loss = distribution.entropy(scores), self._value_loss(value, context, batch)
        entropy_weight = self.entropy_weight * anneal(self.final_entropy, context.remaining)
        loss = -surrogate + self.value_weight * value_loss - entropy_weight * entropy
        if batch.expert_actions is not None:
            weight = self.imitation_weight * anneal(self.final_imitation, linear_decay(context, self.imitation_decay))
            loss -= weight * distribution.log_prob(scores, batch.expert_actions)
        return loss, jax.lax.stop_gradient({"entropy": entropy, "value_loss": value_loss, "kl": ratio - 1 - log_ratio})

    def _value_loss(self, value: PerStep, context: TrainContext, batch: Batch) -> PerStep:
        old, target = ((x - context.return_stats.mean) / context.return_stats.std for x in (batch.value, batch.target))
        error = (value - target) ** 2
        if self.clip_value:
            error = jnp.maximum(error, (jnp.clip(value, old - self.clip, old + self.clip) - target) ** 2)
        return error / 2
