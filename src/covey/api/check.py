"""Trying a user's task, network or algorithm before any training is spent on it."""

import logging
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.actors.match import SideEnv, envs_by_side
from covey.actors.scripted import Expert
from covey.actors.trivial import criterion, mean_scores, trivial_actors
from covey.algorithms.algorithm import TrainContext
from covey.api.policies import EXPERIMENT, export, render
from covey.api.process import REGISTRY, make, on_every_core
from covey.checking import hollow
from covey.config.classes import in_code_of
from covey.config.keys import Keys, dotted
from covey.config.registry import Source
from covey.config.resolution import resolve
from covey.config.settings import Settings, adjust
from covey.env import Env, EnvState, Step, masks
from covey.env.state import Stream
from covey.errors import CoveyError, place_of
from covey.evaluation.scoring import Evaluation, score
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.runs import arrays
from covey.tasks.task import has_expert
from covey.testbeds.robotarium.script.program import check_fits, has_robots_for
from covey.training.loop import Training, is_key

EPISODES, MAX_STEPS, UPDATES = 64, 500, 2
MIN_START_GAP = 0.25  # the testbed's start-up never ends if robots are nearer


@on_every_core
def check(
    task: Source,
    *,
    settings: Keys | None = None,
    progress: Callable[[str], object] | None = None,
    algo: Source | None = None,
    net: Source | None = None,
) -> None:
    """Try a task, and optionally an algorithm and a network, before any time is spent on training.

    The checks are that the task traces with fixed shapes, depends only on its random key, starts its robots safely,
    keeps every number finite, draws and exports. With `algo`, `net` or any setting outside `task` and `world`, two
    updates of training are tried too.

    A hollow task, in which an actor that ignores the task scores nearly as well as one that solves it, passes with a
    warning through the logger `covey`.

    Args:
        task: A task's name, a Python file or a class.
        settings: Settings as dotted keys or nested tables.
        progress: A function, such as `print`, that is given a line of text for each check that passes.
        algo: An algorithm's name, a Python file or a class.
        net: A network's name, a Python file or a class.

    Raises:
        CoveyError: At the first check that fails.
    """
    named = {key: value for key, value in {"algo.name": algo, "net.name": net}.items() if value is not None}
    registry, typed = REGISTRY.open_all(named | dotted(settings or {}))
    if all(key.startswith(("task.", "world.")) for key in typed):
        checks = _all_checks(adjust(make(task), typed), None)
    else:
        chosen = resolve(registry, task, None, typed)
        checks = _all_checks(chosen.env, chosen)
    for passed in checks:
        if progress:
            progress(passed)


def _all_checks(env: Env, learner: Settings | None) -> Iterator[str]:
    expert = yield from _checks(env, learner.net if learner else NetSettings(name="mlp"))
    if learner:
        yield from _learner_checks(learner)
    # These are last, so that no warning comes before a failure.
    for judged in envs_by_side(_limited(env)).values():
        yield from _hollow_checks(judged, expert)


def _limited(env: Env) -> Env:
    return replace(env, time_limit=min(env.horizon, MAX_STEPS))


def _hollow_checks(env: Env, expert: Evaluation | None) -> Iterator[str]:
    task, (metric, sign) = env.task, criterion(env)
    with in_code_of(type(task)):
        scores, best = mean_scores(trivial_actors(env), EPISODES, seed=0), hollow.reference(env, expert)
    listed = ", ".join(f"{name} {x:.3g}" for name, x in [*([best] if best else []), *scores.items()])
    cut = f" cut to {env.horizon} time steps" * (env.horizon < task.horizon)
    yield f"Scores ({metric}, the mean of {EPISODES} episodes{cut}): {listed}."
    if warning := hollow.warning(scores, best, sign, headline=metric == task.headline):
        side = f"For the side {env.side}: " if isinstance(env, SideEnv) else ""
        logging.getLogger("covey").warning(f"Warning: {side}{warning}")
    elif best:
        yield f"No trivial actor gets {hollow.CLOSE:.0%} of the way from idle to the {best[0]}."
    else:
        yield "The task has no expert to compare those scores with, so check that a trained team beats them clearly."


def _learner_checks(settings: Settings) -> Iterator[str]:
    algo = settings.algo
    training = Training(settings.training_env, settings.net, algo, {0: None}, UPDATES * algo.envs * algo.rollout)
    before = jax.tree.leaves(training.policies())
    while training.done < training.updates:
        training.advance()
    context, *_ = jax.tree.leaves(training.states()[0].context, lambda x: isinstance(x, TrainContext))  # of any side
    learning = algo.lr_schedule(context._replace(updates=jnp.int32(UPDATES - 1))) > 0
    if learning and all(map(np.array_equal, before, jax.tree.leaves(training.policies()))):
        raise CoveyError(
            f"{place_of(type(algo).loss)}: {UPDATES} updates left the policy's weights as they were. The loss must "
            "depend on params.policy, outside any stop_gradient or argmax."
        )
    yield f"In {UPDATES} updates of {algo.name} with the network {settings.net.name}, every number stays finite."


def _checks(env: Env, net: NetSettings) -> Generator[str, None, Evaluation | None]:
    """Returns the evaluation of the expert, if there is one."""
    task, expert = env.task, None
    yield f"The task traces, and its shapes stay fixed: {env.robots} robots, each observing {env.layout.size} numbers."
    with in_code_of(type(task)):
        _check_repeatable(env)
        actions = env.action_space.sample(np.random.default_rng(0), EPISODES, min(env.horizon, MAX_STEPS))
        poses, played, stuck = jax.device_get(_play(env, jax.random.split(jax.random.key(0), EPISODES), actions))
    yield "An episode depends on its random key alone."
    if env.dynamics.collides:
        _check_starts(env, poses)
        yield f"In {EPISODES} episodes, robots start inside the arena and at least {MIN_START_GAP} m apart."
    _check_finite(played)
    yield "Under random actions, every number stays finite."
    if stuck.any():
        raise CoveyError(masks.none_left_message(env))
    if has_expert(task):
        with in_code_of(type(task)):
            expert = score(Expert(_limited(env)), EPISODES, seed=0)
        yield "The expert's actions are valid."

    brief = replace(env, task=replace(task, horizon=min(env.horizon, 2)))
    policy = Policy.create(np.random.default_rng(0), brief, net)
    with TemporaryDirectory() as scratch, in_code_of(type(task)):
        render(policy, Path(scratch, "episode.png"))
        yield "The task draws."
        if has_robots_for(env):
            check_fits(env)
            export(policy, Path(scratch, EXPERIMENT))
            yield "The task exports, and the script passes a dry run."
    return expert


def _check_repeatable(env: Env) -> None:
    """What Python computes is fixed in a trace, so two traces differ if it is not the same each time."""

    def trace() -> tuple[str, list]:
        def first_step(key: PRNGKeyArray, actions: Array) -> object:
            state = Env.reset.__wrapped__(env, key)[0]  # pyright: ignore[reportAttributeAccessIssue]
            return env.apply_rules(state, actions, state.now.poses, state.safety)

        traced = jax.make_jaxpr(first_step)(jax.random.key(0), env.action_space.spec)
        return str(traced), [np.asarray(x).tobytes() for x in traced.consts if not is_key(x)]

    if trace() != trace():
        raise CoveyError(
            "The task behaves differently each time that it is traced, as np.random and the random module do. Once "
            "compiled, every episode would get the same draw. Use jax.random with the `key` of start or advance."
        )


@partial(jax.jit, static_argnums=0)
def _play(env: Env, keys: PRNGKeyArray, actions: Array) -> tuple[Array, list[dict], Array]:
    """The starts, whether each quantity is finite, with causes before their effects, and whether a mask is empty."""

    def finite(state: EnvState, step: Step) -> list[dict[str, Array]]:
        groups = {
            "now.{}": arrays.named(state.now),
            "The field {!r}": env.layout.split(step.observation),
            "The {}": {"reward": step.reward},
            "The metric {!r}": step.metrics,
            "The {} of the method stride": {"result": jnp.asarray(env.task.stride(state.now))},
        }
        return [
            {label.format(name): jnp.isfinite(x).all() for name, x in group.items() if not is_key(x)}
            for label, group in groups.items()
        ]

    def episode(key: PRNGKeyArray, actions: Array) -> tuple[Array, list[dict[str, Array]], Array]:
        def decide(carry: tuple[EnvState, Array, Array], actions: Array) -> tuple[tuple, tuple]:
            state, observation, over = carry
            if (allowed := masks.allowed(env, observation)) is not None:
                actions = jax.random.categorical(state.draw(Stream.ACTOR), jnp.log(allowed))
            state, step = env.step(state, actions)
            checked, over = jax.tree.map(lambda x: x | over, finite(state, step)), over | step.terminated
            return (state, step.observation, over), (checked, masks.none_left(env, step.observation) & ~over)

        state, step = env.reset(key)
        later, stuck = jax.lax.scan(decide, (state, step.observation, step.terminated), actions)[1]
        stuck = stuck.any() | masks.none_left(env, step.observation)
        return state.now.poses, jax.tree.map(jnp.append, finite(state, step), later), stuck

    return jax.vmap(episode)(keys, actions)


def _check_starts(env: Env, poses: Float[np.ndarray, "episodes robots 3"]) -> None:
    places, (first, second) = poses[..., :2], np.triu_indices(poses.shape[1], 1)
    right, top = env.dynamics.arena.half
    if (outside := np.abs(places) > (right, top)).any():
        episode, robot, _ = np.argwhere(outside)[0]
        x, y = places[episode, robot]
        raise CoveyError(
            f"start puts robot {robot} at ({x:.2f}, {y:.2f}), outside the arena, which reaches {right} m to each "
            f"side and {top} m up and down."
        )
    gaps = np.linalg.norm(places[:, first] - places[:, second], axis=-1)
    if (gaps < MIN_START_GAP - 1e-6).any():
        pair = np.nanargmin(gaps) % len(first)
        raise CoveyError(
            f"start puts robots {first[pair]} and {second[pair]} only {np.nanmin(gaps):.2f} m apart, which is too "
            f"close for the testbed: it needs {MIN_START_GAP} m. lattices.scatter draws starts far enough apart."
        )


def _check_finite(played: list[dict[str, np.ndarray]]) -> None:
    broken = [(int(x.all(axis=0).argmin()), name) for group in played for name, x in group.items() if not x.all()]
    if broken:
        time, name = min(broken, key=lambda found: found[0])
        raise CoveyError(
            f"{name} is NaN or infinite {f'after time step {time}' if time else 'at the start'} of an episode. "
            "Look for a division by zero, or the log or root of a number that can be zero or less."
        )
