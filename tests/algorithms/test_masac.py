import shutil
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import DATA, FIRST_CONTEXT, Quiz, untrained

import covey
from covey.algorithms.masac import MASAC
from covey.algorithms.returns import RunningMeanStd
from covey.algorithms.sequences import QBatch
from covey.api.process import REGISTRY
from covey.env import Env
from covey.runs.start import Resolver
from covey.sim.world import World
from covey.tasks import fields

STORED = DATA / "format-3-unfinished" / "masac" / "run"


@dataclass(frozen=True, kw_only=True)
class Echo(Quiz):
    """Each robot is shown a number, and is paid for giving it back as its first action."""

    name = "echo"
    horizon: int = 4

    def start(self, key):
        return super().start(key)[0], jax.random.uniform(key, (), minval=-1, maxval=1)

    def advance(self, now, actions, key):
        return now, -((actions[:, 0] - now.state) ** 2) - actions[:, 1] ** 2

    def ended(self, now):
        return jnp.array(False)

    def observe(self, now):
        return {"number": fields.numbers(jnp.full((self.robots, 1), now.state), -1, 1)}

    def metrics(self, now):
        return {"right": now.state}

    def expert(self, now):
        return jnp.zeros(self.robots, int)


@pytest.mark.slow
def test_it_plays_the_number_that_it_is_paid_for(tmp_path, unshown):
    run = covey.train(Echo, algo="masac", steps=4e5, out=tmp_path / "run")
    policy = covey.load(run)
    numbers = [-0.9, -0.7, -0.5, 0.0, 0.5, 0.7, 0.9]
    played = [policy.act(policy.start(), jnp.full((2, 1), number))[1][0, 0] for number in numbers]
    assert_allclose(played, numbers, atol=0.05)


def test_the_loss_against_worked_values():
    algo, key = MASAC(gamma=0.9, q_lambda=0.5, target_entropy=-1.0), jax.random.key(0)
    env = Env(Echo(robots=1), World(barrier="none", actions="offset"))
    policy = untrained(env, name="mlp", width=1, features="raw", squashed=True)
    blank = jax.tree.map(jnp.zeros_like, algo.init(np.random.default_rng(0), policy))

    def critic(offset):
        """Its value is the first action plus `offset`. The 2 keeps the ReLUs open."""

        def parts(x):
            return x.action.weight, x.action.bias, x.head.hidden.layers[0].weight, *jax.tree.leaves(x.head.output)

        values = [[1.0], [0.0]], [2.0], [[1.0]], [[1.0]], [offset - 2.0]
        return eqx.tree_at(parts, blank.critic.twins[0], tuple(map(jnp.array, values)))

    def params(*offsets):
        acting = eqx.tree_at(lambda x: x.network.decoder.output.bias, blank.policy, jnp.array([0.5, -2, 0, 0]))
        critics = blank.critic._replace(twins=tuple(map(critic, offsets)), log_temperature=jnp.log(0.1))
        return blank._replace(policy=acting, critic=critics)

    # Two time steps of one robot. The second ends its episode.
    batch = QBatch(
        hidden=jnp.zeros((1, 1, 1, 0)),
        inputs=jnp.zeros((3, 1, 1, policy.sizes.inputs)),
        ends=jnp.array([[1]]),
        successor=jnp.array([[1], [2]]),
        first=jnp.array([[True], [False]]),
        actions=jnp.array([[0.2, 0.0], [-0.4, 0.0]]).reshape(2, 1, 1, 2),
        reward=jnp.array([2.0, 4.0]).reshape(2, 1, 1),
        terminated=jnp.array([[False], [True]]),
        truncated=jnp.zeros((2, 1), bool),
    )
    context = FIRST_CONTEXT._replace(return_stats=RunningMeanStd(0.0, 4.0, 1.0), target_params=params(5, 3), key=key)
    (loss, logged), gradient = jax.value_and_grad(algo.loss, has_aux=True)(params(1, 0), context, batch)

    gaussians = stats.norm(0.5, 0.65), stats.norm(-2, 0.65)
    entropy = sum(x.entropy() + x.expect(lambda u: -2 * np.log(np.cosh(u)), lb=-9, ub=9) for x in gaussians)
    drawn = np.tanh(0.5 + 0.65 * np.asarray(jax.random.normal(key, (6,)))[::2])
    last = 4 / 2  # rewards are in units of the returns' size, which is 2
    first = 2 / 2 + 0.9 * (0.1 * entropy + 0.5 * (drawn[1] + 3) + 0.5 * last)
    value_loss = np.mean((np.array([[1.2, 0.6], [0.2, -0.4]]) - [first, last]) ** 2)
    actor_loss, temperature_loss = -(drawn[:2].mean() + 0.1 * entropy), 0.1 * (entropy + 1)
    assert logged["entropy"] == pytest.approx(entropy, abs=1e-4)
    assert logged["value_loss"] == pytest.approx(value_loss, abs=1e-3)
    assert loss == pytest.approx(value_loss + actor_loss + temperature_loss, abs=1e-3)
    assert gradient.critic.log_temperature == pytest.approx(temperature_loss, abs=1e-3)
    # Only the value loss moves a critic.
    assert gradient.critic.twins[1].head.output.bias[0] == pytest.approx((0.2 - first - 0.4 - last) / 2, abs=1e-4)


def test_a_stored_policy_still_clips_and_a_new_run_from_it_squashes(tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    scores = jnp.array([0.5, 2.0, 0.0, 0.0])
    assert_allclose(covey.load(run).distribution.mode(scores), [1.5 * np.tanh(0.5), 1], atol=1e-6)
    assert Resolver(REGISTRY, False).resolve(None, {}, run)[0].net.squashed
