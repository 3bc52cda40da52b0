"""One side's update by any algorithm: a rollout in each shard, and then gradient steps on stored minibatches."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, Key, PRNGKeyArray
from numpy.random import Generator

from covey import fusion
from covey.algorithms.algorithm import Algorithm, Diagnostics, Params, Scalar, TrainContext, linear_decay
from covey.algorithms.exploration import RoamingBonus
from covey.algorithms.opponents import NO_OPPONENTS, Opponents
from covey.algorithms.returns import RunningMeanStd, active_mask
from covey.algorithms.rollout import EpisodeStats, Rollout, RunnerState, fault, reset_envs
from covey.env import Env
from covey.env.side import Side, prefixed
from covey.errors import CoveyError, place_of
from covey.nets.policy import Policy
from covey.training import kernel, reproducible, shards
from covey.training.optimisers import optimiser

Keys = Key[Array, " shards"]


class LearnerState(NamedTuple):
    """All that one update of a side hands to the next."""

    params: Params
    opt_state: optax.OptState
    context: TrainContext
    runner: RunnerState  # this and the next two have a leading axis of shards
    keys: Keys
    replay: Any


def init_params(algo: Algorithm, rng: Generator, policy: Policy) -> Params:
    """The first weights. A function among them, such as an Equinox MLP's activation, becomes a tree with no leaves."""
    return jax.tree.map(lambda x: jax.tree_util.Partial(x) if callable(x) else x, algo.init(rng, policy))


def first_context(algo: Algorithm, params: Params) -> TrainContext:
    target, own = params if algo.target_period else None, jax.tree.map(_typed, algo.init_state())
    return TrainContext(jnp.ones(()), jnp.int32(0), RunningMeanStd.start(), target, state=own)


def start(algo: Algorithm, keys: Keys, params: Params, opponents: Opponents) -> LearnerState:
    keys, reset_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
    runner = shards.each(lambda key: reset_envs(params.policy, key, algo.envs // algo.shards, opponents), reset_keys)
    context = first_context(algo, params)
    each_collects = jax.vmap(partial(collect, algo, params, context, opponents=opponents))
    replay = algo.buffer().init(lambda: jax.eval_shape(each_collects, runner, keys)[1], algo.shards)
    return LearnerState(params, optimiser(algo).init(params), context, runner, keys, replay)  # pyright: ignore


def collect(
    algo: Algorithm,
    params: Params,
    context: TrainContext,
    runner: RunnerState,
    key: PRNGKeyArray,
    opponents: Opponents = NO_OPPONENTS,
) -> tuple[RunnerState, Any, EpisodeStats]:
    """One shard's batch."""
    rollout = Rollout(runner, key, algo.rollout, _roaming_bonus(algo, context), opponents)
    with fusion.enabled(wants_native_layers(algo, params.policy.env)):
        batch = algo.collect(params, context, rollout)
    if rollout.stats is None or rollout.calls > 1:
        place = place_of(type(algo).collect)
        raise CoveyError(f"{place}: collect must call run_rollout once, and it calls it {rollout.calls} times.")
    return rollout.runner, batch, rollout.stats


def loss(algo: Algorithm, params: Params, context: TrainContext, batch: Any) -> tuple[Scalar, Diagnostics]:
    with fusion.enabled(wants_native_layers(algo, params.policy.env)):
        return algo.loss(params, context, batch)


def update(
    algo: Algorithm, state: LearnerState, remaining: Scalar, opponents: Opponents
) -> tuple[LearnerState, EpisodeStats, Diagnostics]:
    keys, rollout_keys, batch_keys = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(state.keys)
    buffer, context = algo.buffer(), state.context._replace(remaining=remaining)
    collect_shard = partial(collect, algo, state.params, context, opponents=opponents)
    runner, batches, stats = shards.each(collect_shard, state.runner, rollout_keys)
    return_stats, stats = shards.mean((shards.each(partial(_return_stats, algo, context), batches), stats))
    context = context._replace(return_stats=return_stats or context.return_stats)
    if algo.target_period:
        copy_if_due = partial(jnp.where, context.updates % algo.target_period == 0)
        context = context._replace(target_params=jax.tree.map(copy_if_due, state.params, context.target_params))
    replay, stored = buffer.store(state.replay, batches, context.updates)

    def gradient_step(carry: tuple[Params, optax.OptState], row: tuple[Array, Keys]) -> tuple[tuple, Diagnostics]:
        params, opt_state = carry

        def select(shard: Int[Array, ""], sequences: Int[Array, " some"], key: PRNGKeyArray) -> tuple:
            return jax.tree.map(partial(_sequences, shard, sequences), stored), key

        def shard_gradient(minibatch: Any, key: PRNGKeyArray) -> tuple:
            gradient, logged = jax.grad(partial(loss, algo), has_aux=True)(params, context._replace(key=key), minibatch)
            return gradient, {name: jnp.asarray(value, float) for name, value in logged.items()}

        gradient, diagnostics = shards.mean(shards.each(shard_gradient, jnp.arange(len(keys)), *row, select=select))
        steps, opt_state = reproducible.call(
            optimiser(algo, kernel.usable(params.policy.env.world)).update, gradient, opt_state
        )
        params = jax.tree.map(lambda weight, step: weight - algo.lr_schedule(context) * step, params, steps)
        return (params, opt_state), diagnostics

    def schedule(key: PRNGKeyArray) -> tuple[Array, PRNGKeyArray]:
        indices = buffer.minibatch_indices(key, context.updates, algo.envs, algo.shards)
        return indices, jax.random.split(jax.random.fold_in(key, 2**30), len(indices))

    carry, rows = (state.params, state.opt_state), jax.vmap(schedule, out_axes=1)(batch_keys)
    (params, opt_state), diagnostics = jax.lax.scan(gradient_step, carry, rows)
    stats, diagnostics = jax.tree.map(lambda mean: mean * algo.shards, stats), jax.tree.map(jnp.mean, diagnostics)
    faults = {"weights": fault(ravel_pytree(params)[0])}
    if context.state is not None:
        batch = jax.tree.map(lambda x: jax.lax.collapse(x.swapaxes(0, 1), 1, 3), shards.gathered(batches))
        own = reproducible.call(partial(next_state, algo, params.policy.side), context, batch, stats, diagnostics)
        context, faults["state"] = context._replace(state=own), fault(ravel_pytree(own)[0])
    state = LearnerState(params, opt_state, context._replace(updates=context.updates + 1), runner, keys, replay)
    return state, stats._replace(faults=stats.faults | faults), diagnostics


def next_state(
    algo: Algorithm, side: Side, context: TrainContext, batch: Any, stats: EpisodeStats, diagnostics: Diagnostics
) -> Any:
    means = {name: total / stats.episodes for name, total in stats.sums.items()}
    means |= {name: means[prefixed(side.name, "_", name)] for name in side.env.summed_signals}
    return jax.tree.map(_typed, algo.update_state(context, batch, {"episodes": stats.episodes} | means | diagnostics))


def _typed(value: Any) -> Array:
    """An array with a fixed type, which a Python number lacks."""
    return jnp.asarray(value, jnp.result_type(value))


def wants_native_layers(algo: Algorithm, env: Env) -> bool:
    """`world.kernel = "jax"` rules out all C++, the networks' as well as the simulator's."""
    return algo.native_layers and env.world.kernel != "jax"


def _sequences(shard: Int[Array, ""], sequences: Int[Array, " some"], stored: Array) -> Array:
    """`stored[shard][:, sequences]`, as a gather along one leading axis, for which XLA transposes nothing."""
    count, time, envs, *rest = stored.shape
    rows = (shard * time + jnp.arange(time)[:, None]) * envs + sequences
    return (
        stored.reshape(count * time * envs, *rest).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
    )


def _roaming_bonus(algo: Algorithm, context: TrainContext) -> RoamingBonus | None:
    """It fades, so that the policy ends up shaped by the task's reward alone."""
    if not (algo.roaming_bonus or algo.relative_bonus):
        return None
    share = linear_decay(context, algo.bonus_decay)
    return RoamingBonus(algo.roaming_bonus * share, algo.relative_bonus * share if algo.relative_bonus else None)


def _return_stats(algo: Algorithm, context: TrainContext, batch: Any) -> RunningMeanStd | None:
    returns = algo.returns(batch) if algo.scale_returns else None
    if returns is None:
        return None
    return context.return_stats.including(returns, active_mask(returns, getattr(batch, "active", None)))
