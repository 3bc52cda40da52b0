"""What a user's network and algorithm must be, as far as tracing can tell. Every new run begins with it."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from covey.actors.scripted import Idle
from covey.algorithms.algorithm import Algorithm, Params
from covey.algorithms.opponents import Opponents
from covey.algorithms.rollout import reset_envs
from covey.config.classes import in_code_of, is_users, require_storable
from covey.config.validation import build
from covey.env import Env
from covey.env.side import Side
from covey.errors import CoveyError, place_of
from covey.nets.inputs import observed_layout
from covey.nets.layers import SHAPES_ONLY
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.nets.user import own_settings
from covey.training import update

ENVS = 13  # an odd number, so that no other axis is likely to pass for that of environments


def conform_learner(env: Env, net: NetSettings, algo: Algorithm) -> None:
    """Trace a user's network and algorithm. The built-in ones are covered by their tests."""
    if net.user_network:
        cls = net.user_network.user_class
        for name in (name for name in own_settings(cls) if hasattr(NetSettings, name)):
            raise CoveyError(
                f"{place_of(cls)}: a field with a default is a setting, and net.{name} is one of Covey's own. "
                f"Give the field {name} another name."
            )
        with in_code_of(cls):
            build(type(net), "net", {name: vars(net)[name] for name in own_settings(cls)})  # as loading it will
            Policy.blank(env, net)
    if is_users(type(algo)):
        require_storable(algo)
        _conform(env, net, algo)


def require_any_team_size(env: Env, net: NetSettings, algo: Algorithm) -> None:
    """A user's algorithm must say so itself, because its own loss may not mask as its base class's does."""
    problem, otherwise = "so it cannot train on a range of team sizes", "or set run.training_robots to 0."
    if net.individual:
        raise CoveyError(f"net.individual gives each robot its own weights, {problem}. Remove it, {otherwise}")
    if not net.network.any_team_size:
        raise CoveyError(f"The network {net.name} reads a team of one size, {problem}. Use --net graph, {otherwise}")
    if (
        net.network.reads_observation and not observed_layout(env, net).links
    ):  # it must get the same fields when it is scored
        raise CoveyError(
            f"The network {net.name} can tell absent team-mates only by the field links, which this world lacks. "
            f'Add "links" to task.sensors, {otherwise}'
        )
    declarer = next(base for base in type(algo).__mro__ if "any_team_size" in vars(base))
    if is_users(type(algo)) and not (is_users(declarer) and algo.any_team_size):
        raise CoveyError(
            f"{algo.name} does not say that it leaves out absent robots, {problem}. Mask its loss with the rollout's "
            f"`active` and give the class `any_team_size = True`, {otherwise}"
        )
    if not algo.any_team_size:
        raise CoveyError(
            f"{algo.name} values a whole team of one size, {problem}. Use ippo, pqn, vdn, iql or dagger, {otherwise}"
        )


@cache
def _conform(env: Env, net: NetSettings, algo: Algorithm) -> None:
    with in_code_of(type(algo)):
        jax.eval_shape(lambda: _trace(algo, Policy.create(SHAPES_ONLY, env, net)))


def _trace(algo: Algorithm, policy: Policy) -> None:
    def require(holds: object, method: str, problem: str) -> None:
        if not holds:
            raise CoveyError(f"{place_of(getattr(type(algo), method))}: {method} must {problem}.")

    params, key = update.init_params(algo, SHAPES_ONLY, policy), jax.random.key(0)
    require(isinstance(params, Params) and isinstance(params.policy, Policy), "init", "return Params(policy, critic)")
    floats = all(
        isinstance(x, jax.Array | np.ndarray) and jnp.isdtype(x.dtype, "real floating") for x in jax.tree.leaves(params)
    )
    require(floats, "init", "return only arrays of floats, because they are all trained. Make other fields static")

    context, others = update.first_context(algo, params), Side.all(policy.side.env)
    overridden = type(algo).update_state is not Algorithm.update_state
    require(context.state is not None or not overridden, "update_state", "have a first state, from init_state")
    opponents = Opponents({name: Idle().on(side.view) for name, side in others.items() if side != policy.side})
    _, batch, stats = update.collect(algo, params, context, reset_envs(policy, key, ENVS, opponents), key, opponents)
    shapes = [list(jnp.shape(x)) for x in jax.tree.leaves(batch)]
    wrong = [shape for shape in shapes if shape[1:2] != [ENVS]]
    require(shapes and not wrong, "collect", f"return arrays [time, envs, ...]. With {ENVS} envs it has {wrong[:1]}")

    result = algo.loss(params, context._replace(key=key), batch)
    pair = type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)
    require(pair, "loss", 'return the loss and a dict of numbers to log, as in `return loss, {"loss": loss}`')
    for name, value in [("the loss", result[0]), *result[1].items()]:
        shape = list(jnp.shape(value))
        require(not shape, "loss", f"return a scalar for {name}, not {shape}. Use .mean()")
    taken = {"steps", "seconds", "episodes", *stats.sums}
    for name in result[1]:
        free = isinstance(name, str) and name.isidentifier() and name not in taken
        require(free, "loss", f"log {name!r} under an identifier other than steps, seconds, episodes or a metric")
    jax.grad(algo.loss, has_aux=True)(params, context._replace(key=key), batch)
    require(jnp.shape(algo.lr_schedule(context)) == (), "lr_schedule", "return a scalar")
    algo.returns(batch)
    after = update.next_state(algo, policy.side, context, batch, stats, result[1])
    first, then = (jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", state) for state in (context.state, after))
    require(first == then, "update_state", f"keep the shapes and types that init_state gave, {first}, not {then}")
