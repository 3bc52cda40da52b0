"""Playing a task at random, to find mistakes in its rules that tracing cannot show."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.actors.scripted import Expert
from covey.config.classes import in_code_of
from covey.env import Env, EnvState, Step, masks, signals
from covey.env.checks import empty_mask_message
from covey.env.state import Stream
from covey.errors import CoveyError
from covey.evaluation.scoring import Evaluation, score
from covey.tasks.task import has_expert
from covey.training.loop import is_key

EPISODES, MAX_STEPS = 64, 500
MIN_START_GAP = 0.25  # the testbed's start-up never ends if robots are nearer
STEP_TOLERANCE = 1.05


def shortened(env: Env) -> Env:
    return replace(env, time_limit=min(env.horizon, MAX_STEPS))


def checks(env: Env) -> Generator[str, None, Evaluation | None]:
    """Yield a line for each check that passes. Return the evaluation of the expert, if there is one."""
    yield f"The task traces, and its shapes stay fixed: {env.robots} robots, each observing {env.layout.size} numbers."
    with in_code_of(type(env.task)):
        _check_repeatable(env)
        actions = env.action_space.sample(np.random.default_rng(0), EPISODES, min(env.horizon, MAX_STEPS))
        poses, finite, stuck = jax.device_get(_play(env, jax.random.split(jax.random.key(0), EPISODES), actions))
    yield "An episode depends on its random key alone."
    if env.dynamics.collides:
        gap = MIN_START_GAP if env.world.is_robotarium else env.world.models.smallest.diameter
        _check_starts(env, poses, gap)
        yield f"In {EPISODES} episodes, robots start inside the arena and at least {gap:g} m apart."
        yield from _long_steps(env)
    _check_finite(finite)
    yield "Under random actions, every number stays finite."
    if stuck.any():
        raise CoveyError(empty_mask_message(env))
    if not has_expert(env.task):
        return None
    with in_code_of(type(env.task)):
        expert = score(Expert(shortened(env)), EPISODES, seed=0)
    yield "The expert's actions are valid."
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
    """Return the start poses, whether each quantity is finite (causes first), and whether a mask is ever empty."""

    def finite(state: EnvState, step: Step) -> list[dict[str, Array]]:
        leaves = jax.tree.leaves_with_path(state.now)
        groups = {
            "now.{}": {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves},
            "The field {!r}": env.layout.split(step.observation),
            "The {}": {"reward": step.reward},
            "The metric {!r}": step.metrics,
            "The {} of the method stride": {"result": jnp.asarray(env.task.stride(state.now))},
        }
        named = [{label.format(name): x for name, x in group.items()} for label, group in groups.items()]
        named.insert(3, {signals.title(env.task, name): x for name, x in env.signals(state).items()})
        return [{name: jnp.isfinite(x).all() for name, x in group.items() if not is_key(x)} for group in named]

    def episode(key: PRNGKeyArray, actions: Array) -> tuple[Array, list[dict[str, Array]], Array]:
        def time_step(carry: tuple[EnvState, Array, Array], actions: Array) -> tuple[tuple, tuple]:
            state, observation, over = carry
            if (allowed := masks.allowed(env.layout, observation)) is not None:
                actions = jax.random.categorical(state.draw(Stream.ACTOR), jnp.log(allowed))
            state, step = env.step(state, actions)
            checked, over = jax.tree.map(lambda x: x | over, finite(state, step)), over | step.terminated
            return (state, step.observation, over), (checked, masks.none_left(env.layout, step.observation) & ~over)

        state, step = env.reset(key)
        later, stuck = jax.lax.scan(time_step, (state, step.observation, step.terminated), actions)[1]
        stuck = stuck.any() | masks.none_left(env.layout, step.observation)
        return state.now.poses, jax.tree.map(jnp.append, finite(state, step), later), stuck

    return jax.vmap(episode)(keys, actions)


def _check_starts(env: Env, poses: Float[np.ndarray, "episodes robots 3"], least: float) -> None:
    places, (first, second) = poses[..., :2], np.triu_indices(poses.shape[1], 1)
    right, top = env.world.arena.half
    if (outside := np.abs(places - env.world.arena.centre) > (right, top)).any():
        episode, robot, _ = np.argwhere(outside)[0]
        x, y = places[episode, robot]
        raise CoveyError(
            f"start puts robot {robot} at ({x:.2f}, {y:.2f}), outside the arena, which reaches {right} m to each "
            f"side and {top} m up and down."
        )
    gaps = np.linalg.norm(places[:, first] - places[:, second], axis=-1)
    if (gaps < least - 1e-6).any():
        pair = np.nanargmin(gaps) % len(first)
        raise CoveyError(
            f"start puts robots {first[pair]} and {second[pair]} only {np.nanmin(gaps):.2f} m apart, which is too "
            f"close for the testbed: it needs {least:g} m. lattices.scatter draws starts far enough apart."
        )


def _long_steps(env: Env) -> list[str]:
    def lengths(key: PRNGKeyArray) -> Float[Array, "2 robots"]:
        now = env.reset(key)[0].now
        covered = now.robot.max_speed * env.task.ticks * env.dynamics.dt
        return jnp.array([jnp.broadcast_to(x, env.robots) for x in (jnp.asarray(env.task.stride(now)), covered)])

    keys = jax.random.split(jax.random.key(0), EPISODES)
    asked, covered = np.moveaxis(jax.jit(jax.vmap(lengths))(keys), 1, 0).reshape(2, -1)
    if asked[worst := (asked / covered).argmax()] <= STEP_TOLERANCE * covered[worst]:
        return []
    return [
        f"Note: a step length of {asked[worst]:.2g} m is more than the {covered[worst]:.2g} m that the robot's wheels "
        "can cover in a time step. The wheels limit its speed, so a longer step gains little or nothing."
    ]


def _check_finite(finite: list[dict[str, np.ndarray]]) -> None:
    broken = [(int(x.all(axis=0).argmin()), name) for group in finite for name, x in group.items() if not x.all()]
    if broken:
        time, name = min(broken, key=lambda found: found[0])
        raise CoveyError(
            f"{name} is NaN or infinite {f'after time step {time}' if time else 'at the start'} of an episode. "
            "Look for a division by zero, or the log or root of a number that can be zero or less."
        )
