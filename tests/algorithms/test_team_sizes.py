"""Training on a range of team sizes: absent robots teach nothing, and what cannot leave them out is refused."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, small, untrained

import covey
from covey import CoveyError
from covey.algorithms.ppo import PPO
from covey.algorithms.rollout import Rollout, reset_envs
from covey.api.process import REGISTRY
from covey.config.learners import require_any_team_size
from covey.config.resolution import resolve
from covey.env import Env
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.tasks import Navigation, VariableTeam
from covey.training import update

KEY = jax.random.key(0)


@dataclass(frozen=True, kw_only=True)
class Spread(Navigation):
    """Its expert makes moves, which DAgger needs."""

    ticks = 2
    variable_team = VariableTeam()


@pytest.fixture(scope="module")
def rolled():
    env = Env(Spread(robots=3, horizon=4), World(kernel="jax", barrier="none"), least_robots=1)
    policy = untrained(env, name="graph", core="mlp", width=4)

    @jax.jit
    def play():
        steps = (rollout := Rollout(reset_envs(policy, KEY, 8), KEY, 8))(policy, expert_labels=True)
        return steps, rollout.stats

    return policy, *play()


def test_an_episode_s_return_is_the_mean_of_its_active_robots(rolled):
    _, steps, stats = rolled
    assert_array_equal(steps.active[0], steps.active[3])
    assert (steps.active[3] != steps.active[4]).any()
    assert stats.sums["return"] == pytest.approx((steps.reward.sum(axis=-1) / steps.active.sum(axis=-1)).sum())
    assert not any(stats.faults.values())


@pytest.mark.parametrize("name", ["ippo", "iql", "vdn", "pqn", "dagger"])
@pytest.mark.grid
def test_an_absent_robot_s_transitions_change_no_loss_gradient_or_statistic(rolled, name):
    policy, steps, _ = rolled
    algo = small(name, **{"imitation_weight": 0.5} if name == "ippo" else {})
    params = update.init_params(algo, rng := np.random.default_rng(0), policy)

    @jax.jit
    def learnt(steps):
        context = update.first_context(algo, params)
        batch = algo.collect(params, context, lambda policy, **options: steps)
        stats = update._return_stats(algo, context, batch)
        return jax.value_and_grad(algo.loss, has_aux=True)(params, context, batch), stats

    def changed(whose):
        def other(x):
            noise = rng.integers(5, size=x.shape).astype(x.dtype)
            return jnp.where(whose.reshape(*whose.shape, *[1] * (x.ndim - 3)), noise, x)

        names = ["inputs", "final_inputs", "actions", "log_prob", "value", "next_value", "expert_actions"]
        return steps._replace(**{name: other(getattr(steps, name)) for name in names})

    jax.tree.map(partial(assert_allclose, rtol=1e-6), learnt(changed(~steps.active)), learnt(steps))
    assert learnt(changed(steps.active))[0][0][0] != pytest.approx(learnt(steps)[0][0][0])


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("crowd", {"net.name": "mlp"}, "network mlp reads a team of one size.*--net graph"),
        ("crowd", {"net.individual": True}, "net.individual gives each robot its own weights"),
        *(("crowd", {"algo.name": x}, f"{x} values a whole team.*Use ippo") for x in ("mappo", "qmix", "masac")),
        ("crowd", {"task.robots": 4, "run.training_robots": 5}, r"\(5\).*cannot exceed task.robots \(4\)"),
        ("navigation", {"net.name": "graph"}, "rules of navigation are for a whole team.*crowd"),
    ],
)
def test_what_cannot_take_a_range_is_refused(task, keys, message):
    with pytest.raises(CoveyError, match=message):
        resolve(REGISTRY, task, None, {"run.training_robots": 2} | keys)


@pytest.mark.parametrize(
    ("keys", "least"),
    [
        ({}, 2),
        ({"algo.name": "pqn"}, 2),
        ({"task.robots": 2}, None),
        *(({key: value}, None) for key, value in [("net.name", "mlp"), ("algo.name", "mappo"), ("algo.name", "qmix")]),
    ],
)
def test_the_recipe_asks_for_a_range_only_where_one_can_be_had(keys, least):
    settings = resolve(REGISTRY, "crowd", None, keys)
    assert (settings.training_env.least_robots, settings.env.least_robots) == (least, None)


def test_a_user_s_algorithm_must_say_itself_that_it_leaves_absent_robots_out():
    @dataclass(frozen=True, kw_only=True)
    class Silent(PPO):
        name: str = "silent"

    class Masking(Silent):
        any_team_size = True

    require_any_team_size(covey.make("crowd"), NetSettings(name="graph"), Masking())
    with pytest.raises(CoveyError, match=r"silent does not say.*any_team_size = True"):
        require_any_team_size(covey.make("crowd"), NetSettings(name="graph"), Silent())


@pytest.mark.slow
def test_a_user_s_network_takes_a_range_once_it_is_given_links(tmp_path, new_process):
    keys = {"task.robots": 3, "task.horizon": 3, "algo.rollout": 3, "run.training_robots": 2, "run.eval_episodes": 2}
    train = partial(covey.train, "crowd", net=ROOT / "examples" / "attention.py", steps=1, out=tmp_path / "run")
    with pytest.raises(CoveyError, match=r"only by the field links.*task.sensors"):
        train(settings=keys)
    run = train(settings=keys | {"world.radio_range": 10})
    assert covey.evaluate(run.path, episodes=2).metrics == run.evaluation.metrics


@pytest.mark.slow
def test_one_run_teaches_teams_of_every_size(tmp_path):
    settings = {"task.robots": 4, "run.eval_episodes": 50, "run.trials": ["task.robots=2"]}
    run = covey.train("crowd", steps=80_000, settings=settings, out=tmp_path / "run")
    for scored in (run.evaluation, run.trials["task.robots=2"]):
        assert scored.metrics["arrived"].mean > 0.9
        assert not any(scored.violations.values())
