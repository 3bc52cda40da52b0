"""What every algorithm shares: play a rollout, keep it, and descend a loss on minibatches of what is kept."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from annotated_types import Interval
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.returns import RunningMeanStd
from covey.algorithms.roaming import first_visits
from covey.algorithms.rollout import MOST_ENVS, EpisodeStats, PerStep, RunnerState, Transition, fault, reset_envs
from covey.errors import CoveyError
from covey.nets.policy import Policy
from covey.training import shards

Share = Annotated[float, Interval(ge=0, le=1)]
Epochs = Annotated[int, Interval(ge=1, le=100)]
Minibatches = Annotated[int, Interval(ge=1, le=1024)]
Keys = Key[Array, " shards"]
Scalar = Float[Array, ""]
Diagnostics = dict[str, Scalar]
Batch = TypeVar("Batch")  # whole sequences of whole teams: a tree of arrays [time, envs, ...]


class Params(NamedTuple):
    policy: Policy
    critic: Any  # whatever else is learnt, and is not needed afterwards


class TrainContext(NamedTuple):
    """How far training has come."""

    remaining: Scalar  # its share of the updates: 1 at the first
    updates: Int[Array, ""]  # done
    return_stats: RunningMeanStd
    target_params: Params | None = None  # an earlier copy of the agent, for an algorithm that wants one


class TrainState(NamedTuple):
    params: Params
    opt_state: optax.OptState
    context: TrainContext
    runner: RunnerState  # this and the rest have a leading axis of shards
    keys: Keys
    replay: Any = None


@dataclass(frozen=True, kw_only=True)
class Algorithm(ABC, Generic[Batch]):
    """The fields are the `algo` settings."""

    discrete_only: ClassVar[str] = ""  # why it cannot learn continuous actions, if it cannot

    name: str
    envs: Annotated[int, Interval(ge=1, le=MOST_ENVS)] = 64
    shards: Annotated[int, Interval(ge=1, le=256)] = 2
    rollout: Annotated[int, Interval(ge=1, le=10_000)] = 64
    optimiser: Literal["adam", "radam"] = "adam"
    learning_rate: Annotated[float, Interval(gt=0, le=1)] = 3e-3
    final_rate: Share = 0.0
    max_grad_norm: Annotated[float, Interval(gt=0, le=1000)] = 0.5
    gamma: Share = 0.97
    scale_returns: bool = True
    roaming_bonus: Annotated[float, Interval(ge=0, le=1000)] = 0.0

    @abstractmethod
    def init(self, rng: Generator, policy: Policy) -> Params: ...

    @abstractmethod
    def play(
        self, params: Params, context: TrainContext, runner: RunnerState, key: PRNGKeyArray
    ) -> tuple[RunnerState, Batch, EpisodeStats]:
        """One shard's rollout."""

    @abstractmethod
    def returns(self, batch: Batch) -> Float[Array, "..."]:
        """What sets the units that values are learnt in."""

    @abstractmethod
    def schedule(self, context: TrainContext, key: PRNGKeyArray) -> Int[Array, "steps some"]:
        """Which of a shard's kept sequences each gradient step learns from."""

    @abstractmethod
    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]: ...

    def keep(self, train_state: TrainState, batches: Batch) -> tuple[TrainState, Batch]:
        """What there is to learn from, once the shards have played `batches`."""
        return train_state, batches

    def rate(self, context: TrainContext) -> Scalar:
        return self.learning_rate * anneal(self.final_rate, context.remaining)

    @property
    def decisions_per_update(self) -> int:
        return self.envs * self.rollout

    @property
    def sequences_kept(self) -> tuple[str, int]:
        """The setting that decides how many are in memory at once, and its value."""
        return "algo.envs", self.envs

    @property
    def sequences_in_a_step(self) -> int:
        """Of the gradient."""
        return self.envs // getattr(self, "minibatches", 1)

    def start(self, keys: Keys, params: Params) -> TrainState:
        keys, seat_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        runner = shards.each(lambda key: reset_envs(params.policy, key, self.envs // self.shards), seat_keys)
        optimiser = self._optimiser().init(params)  # pyright: ignore[reportArgumentType]
        return TrainState(
            params, optimiser, TrainContext(jnp.ones(()), jnp.int32(0), RunningMeanStd.start()), runner, keys
        )

    def update(self, train_state: TrainState, remaining: Scalar) -> tuple[TrainState, EpisodeStats, Diagnostics]:
        """One rollout, and what is learnt after it."""
        keys, play_keys, schedule_keys = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(train_state.keys)
        context = train_state.context._replace(remaining=remaining)
        runner, batches, stats = shards.each(
            partial(self.play, train_state.params, context), train_state.runner, play_keys
        )
        return_stats, stats = shards.mean(
            (shards.each(lambda x: context.return_stats.including(self.returns(x)), batches), stats)
        )
        context = context._replace(return_stats=return_stats) if self.scale_returns else context
        train_state, kept = self.keep(train_state._replace(context=context, runner=runner, keys=keys), batches)
        context = train_state.context

        def gradient_step(
            carry: tuple[Params, optax.OptState], envs: Int[Array, "shards some"]
        ) -> tuple[tuple, Diagnostics]:
            params, optimiser = carry

            def slope(shard: Int[Array, ""], envs: Int[Array, " some"]) -> tuple[Params, Diagnostics]:
                minibatch = jax.tree.map(lambda x: jnp.swapaxes(x[shard, :, envs], 0, 1), kept)
                return jax.grad(self.loss, has_aux=True)(params, context, minibatch)

            gradient, diagnostics = shards.mean(shards.each(slope, jnp.arange(len(envs)), envs))
            steps, optimiser = self._optimiser().update(gradient, optimiser)  # pyright: ignore[reportArgumentType]
            params = jax.tree.map(lambda weight, step: weight - self.rate(context) * step, params, steps)
            return (params, optimiser), diagnostics

        schedule = jax.vmap(partial(self.schedule, context), out_axes=1)(schedule_keys)
        (params, optimiser), diagnostics = jax.lax.scan(
            gradient_step, (train_state.params, train_state.opt_state), schedule
        )
        train_state = train_state._replace(
            params=params, opt_state=optimiser, context=context._replace(updates=context.updates + 1)
        )
        stats = stats._replace(faults=stats.faults | {"weights": fault(ravel_pytree(params)[0])})
        return train_state, jax.tree.map(lambda mean: mean * self.shards, stats), jax.tree.map(jnp.mean, diagnostics)

    def shaped_reward(self, transitions: Transition, context: TrainContext) -> PerStep:
        if not self.roaming_bonus:
            return transitions.reward
        # It is gone by half time, so that the policy ends up shaped by the task's reward alone.
        bonus = self.roaming_bonus * linear_decay(context, 0.5)
        return transitions.reward + bonus * first_visits(transitions.reached, transitions.first)

    def passes(self, key: PRNGKeyArray, epochs: int, minibatches: int) -> Int[Array, "steps some"]:
        """A schedule that goes over the latest rollout `epochs` times."""
        orders = jnp.tile(jnp.arange(self.envs // self.shards), (epochs, 1))
        if epochs > 1:  # environments are independent, so one pass needs no shuffle
            orders = jax.random.permutation(key, orders, axis=1, independent=True)
        return orders.reshape(epochs * minibatches, -1)

    def require_multiple(self, setting: str, *factors: str) -> None:
        """Refuse a number of sequences that cannot be dealt out evenly."""
        sizes = [getattr(self, factor) for factor in factors]
        if getattr(self, setting) % math.prod(sizes):
            raise CoveyError(
                f"algo.{setting} ({getattr(self, setting)}) must be a multiple of "
                f"{' x '.join(f'algo.{factor}' for factor in factors)} ({' x '.join(map(str, sizes))}), "
                "because whole environments are dealt out evenly."
            )

    def _optimiser(self) -> optax.GradientTransformation:
        steps = optax.scale_by_adam(eps=1e-5) if self.optimiser == "adam" else optax.scale_by_radam()
        # Flattened, all the weights take one pass instead of several each, which also compiles faster.
        return optax.flatten(optax.chain(optax.clip_by_global_norm(self.max_grad_norm), steps))


def linear_decay(context: TrainContext, share: float) -> Scalar:
    """From 1 to 0 over the first `share` of training."""
    return jnp.maximum(1 - (1 - context.remaining) / share, 0)


def anneal(final: float, remaining: Scalar) -> Scalar:
    """From 1 to `final`, in a straight line."""
    return final + (1 - final) * remaining
