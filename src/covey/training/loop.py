"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from covey.actors.actor import Actor
from covey.actors.match import actors_of, match_of
from covey.algorithms.algorithm import Algorithm, Diagnostics, Params
from covey.algorithms.opponents import entry
from covey.algorithms.rollout import EpisodeStats
from covey.env import Env, signals
from covey.env.checks import empty_mask_message
from covey.env.side import Side
from covey.errors import CoveyError, place_of
from covey.fusion.calls import LIBRARY
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.nets.user import message_place
from covey.training import hosts, kernel, match, programs, shards
from covey.training.match import TrainState
from covey.training.shards import Tree
from covey.training.update import init_params, wants_native_layers

POOL = 8  # the sets of earlier weights that each side keeps in self-play


class LogRow(NamedTuple):
    steps: int
    total: int
    seconds: float
    episodes: int
    scores: dict[str, float]
    diagnostics: dict[str, float]
    evaluation: Mapping[str, float] = {}


class Progress(LogRow):
    """What training's `progress` function is given after each update. Whatever that function returns is ignored.

    Attributes:
        steps (int): The training steps so far. Each is one time step of one environment, whatever the size of its team.
        total (int): The training steps of the whole run.
        seconds (float): The duration of training so far, including compilation but not evaluations.
        episodes (int): The number of episodes that ended in this update.
        scores (dict[str, float]): The means of the task's metrics and the return over those episodes, in which the
            robots explore. The headline metric is first. The mapping is empty if no episode ended.
        diagnostics (dict[str, float]): The figures that the algorithm logs, such as its losses.
        evaluation (dict[str, float]): The same means as `scores`, over episodes without exploration. The mapping is
            empty unless `run.eval_every` made an evaluation due at this update.
    """

    _hooks: tuple[Callable[[], Any], Callable[[], object]] | None = None

    @cached_property
    def policy(self) -> Any:
        """The policy after this update, as `covey.load` returns one.

        It is copied from training only if you read it, which you must do before your function returns.
        """
        return self._require_hooks()[0]()

    def stop(self) -> None:
        """End training after this update. The run is then saved, evaluated, drawn and exported as a finished one."""
        self._require_hooks()[1]()

    def send(
        self, callback: Callable[["Progress"], object], policy: Callable[[], Any], stop: Callable[[], object]
    ) -> None:
        """The hooks last only for the call, because the next update overwrites the weights."""
        self._hooks = policy, stop
        try:
            callback(self)
        finally:
            del self._hooks

    def _require_hooks(self) -> tuple[Callable[[], Any], Callable[[], object]]:
        if self._hooks is None:
            raise CoveyError("Training has moved on. Read `policy`, or call `stop`, inside the progress function.")
        return self._hooks


class Diverged(CoveyError):
    """A number in training is NaN or infinite, or a robot has no valid action."""


class Training:
    """A run for each seed, side by side in one program. Steps are rounded up to a whole number of updates."""

    def __init__(
        self,
        env: Env,
        net: NetSettings,
        algo: Algorithm,
        starts: Mapping[int, Actor | None],
        steps: int,
        fixed: Mapping[str, Actor] = {},
        pool: int = POOL,
        meanwhile: Callable[[Actor], object] = lambda match: None,
    ) -> None:
        """`starts` has each seed's first weights, or None to draw them. The sides that are not `fixed` learn.

        `meanwhile` is given their untrained match, in another thread, while XLA compiles. Its errors are ignored.
        """
        self._began, mesh = time.perf_counter(), shards.mesh(algo.shards)
        hosts.connect(mesh)
        self._env, self._net, self._algo = env, net, algo
        self._seeds, self._steps = list(starts), algo.envs * algo.rollout
        self.done, self.updates = 0, math.ceil(steps / self._steps)
        with ThreadPoolExecutor() as threads:  # building, tracing and compiling overlap
            threads.submit(lambda: env.kernel)
            threads.submit(kernel.usable, env.world)
            if wants_native_layers(algo, env):
                threads.submit(LIBRARY.why_unavailable)
            fixed = {side: actor.on(Side.named(env, side).view) for side, actor in fixed.items()}
            sides = [side for name, side in Side.all(env).items() if name not in fixed]
            params = [_first_params(sides, net, algo, *start) for start in starts.items()]
            trees = [
                (own, match.first_pools(own, fixed, pool), np.array(x)) for own, x in zip(params, starts, strict=True)
            ]
            program = programs.Programs(algo, env.world, mesh, several_seeds=len(trees) > 1)
            start = program.start(*(given := _stack(trees)))
            starting = threads.submit(start.compile)
            update = program.update(start.out_info)
            threads.submit(meanwhile, match_of({side: own.policy for side, own in params[0].items()}))
            self._update, self._states = update.compile(), starting.result()(*given)

    def advance(self) -> list[LogRow]:
        """One update, and each seed's progress in it."""
        remaining = np.float32(1 - self.done / self.updates)
        self._states, *results = self._update(self._states, remaining)
        self.done += 1
        return [self._progress(seed, *own) for seed, own in zip(self._seeds, self._unstack(results), strict=True)]

    def policies(self) -> list[Any]:
        """Each seed's match of the sides that learn."""
        policies = self._unstack({side: own.policy for side, own in self._states.params.items()})
        return [match_of(own) for own in jax.device_put(policies)]  # off the mesh

    def earlier(self) -> list[list[Any]]:
        """For each seed, the entries of its pools in self-play, oldest first and without the newest."""
        pools = {side: pool for side, pool in self._states.pools.items() if side in self._states.params}
        size = len(jax.tree.leaves(self._unstack(pools)[0])[0]) if pools else 0
        newest = min((self.done - 1) * size // self.updates, self.done - 1)  # the entry of the latest update's stretch
        return [[match_of(entry(own, index)) for index in range(newest)] for own in self._unstack(pools)]

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Leave the block's duration out of the log's seconds."""
        began = time.perf_counter()
        yield
        self._began += time.perf_counter() - began

    def states(self) -> list[TrainState]:
        """All that each seed carries from one update to the next, as NumPy arrays on this host."""
        return self._unstack(jax.tree.map(plain_array, self._states))

    def restore(self, states: Sequence[TrainState], done: int, seconds: float) -> None:
        def place(like: Array, stored: np.ndarray) -> Array:
            array = jax.make_array_from_callback(stored.shape, plain_array(like).sharding, lambda part: stored[part])
            return jax.random.wrap_key_data(array) if is_key(like) else array

        self._states = jax.tree.map(place, self._states, _stack(states))
        self.done, self._began = done, self._began - seconds

    def _unstack(self, tree: Tree) -> list[Tree]:
        tree, count = hosts.fetch(tree), len(self._seeds)
        return [jax.tree.map(itemgetter(index), tree) for index in range(count)] if count > 1 else [tree]

    def _progress(self, seed: int, stats: EpisodeStats, diagnostics: Diagnostics) -> LogRow:
        steps, names = self.done * self._steps, dict.fromkeys([self._env.task.headline, *stats.sums])
        if any(stats.faults.values()) or not np.isfinite([*stats.sums.values(), *diagnostics.values()]).all():
            cause = _first_fault(self._env, self._net, self._algo, stats, diagnostics)
            raise Diverged(f"Training stopped at step {steps:,} of seed {seed}: {cause}")
        return LogRow(
            steps=steps,
            total=self.updates * self._steps,
            seconds=time.perf_counter() - self._began,
            episodes=round(float(stats.episodes)),
            scores={name: float(stats.sums[name]) / float(stats.episodes) for name in names if stats.episodes},
            diagnostics={name: float(value) for name, value in diagnostics.items()},
        )


def learn(
    env: Env, net: NetSettings, algo: Algorithm, seed: int, steps: int, report: Callable[[Progress], object]
) -> Policy:
    """Train one policy, and keep nothing else."""
    training = Training(env, net, algo, {seed: None}, steps)
    while training.done < training.updates:
        report(Progress(*training.advance()[0]))
    return training.policies()[0]


def _first_params(
    sides: list[Side], net: NetSettings, algo: Algorithm, seed: int, start: Actor | None
) -> dict[str, Params]:
    rng, params = np.random.default_rng(seed), {}
    for side in sides:
        policy = Policy.create(rng, side.view, net)  # even with a start, so that the critic gets the same draws
        network = (actors_of(start)[side.name] if start else policy).network
        params[side.name] = init_params(algo, rng, replace(policy, network=network))
    return params


def _first_fault(env: Env, net: NetSettings, algo: Algorithm, stats: EpisodeStats, diagnostics: Diagnostics) -> str:
    """The message for the first invalid quantity. A cause is looked for before its effects."""
    in_task = "is NaN or infinite. `covey check` looks for the cause in a task."
    in_algorithm = "is NaN or infinite. Try a lower algo.learning_rate, or smaller rewards."
    of_expert = "an action of the expert is NaN, infinite, masked or not one of the moves. Correct the task's expert."
    of_action = f"an action, or the waypoint that it sets, {in_task}"
    if env.sides:
        of_action += " The actor of a fixed side may also have chosen a masked move, or one that does not exist."
    sender = message_place(net)
    of_message = f"{sender}: the message is NaN or infinite." if sender else f"a message {in_algorithm}"
    of_state = f"{place_of(type(algo).update_state)}: the algorithm's state is NaN or infinite."
    faults = {
        **{f"the {name} {in_task}": stats.faults[name] for name in ("observation", "reward")},
        **{f"{signals.title(env.task, x)} is NaN or infinite.": stats.faults[f"signal {x}"] for x in env.signal_shapes},
        of_message: stats.faults.get("message"),
        **{f"the metric {name} {in_task}": not np.isfinite(total) for name, total in stats.sums.items()},
        f"a robot could not act. {empty_mask_message(env)}": stats.faults["mask"],
        **{f"{name} {in_algorithm}": not np.isfinite(value) for name, value in diagnostics.items()},
        f"a weight {in_algorithm}": stats.faults["weights"],
        f"{of_state} So is each logged metric, in an update in which no episode ends.": stats.faults.get("state"),
        of_expert: stats.faults.get("expert"),
        of_action: stats.faults["action"],
    }
    return next(message for message, found in faults.items() if found)


def _stack(trees: Sequence[Tree]) -> Tree:
    """Stack the seeds' trees on a new axis.

    A single seed gets none: vmap would run a reset at every time step, and XLA would copy its replay buffer.
    """
    return jax.tree.map(lambda *each: np.stack(each), *trees) if len(trees) > 1 else trees[0]


def is_key(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def plain_array(array: Array) -> Array:
    return jax.random.key_data(array) if is_key(array) else array
