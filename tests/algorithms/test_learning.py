import logging
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh
from support import FIRST_CONTEXT, UNCONSTRAINED, Quiz, Roles, quiz, small, untrained

from covey.algorithms.ppo import Batch
from covey.env import Env
from covey.evaluation.scoring import score
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.tasks import fields
from covey.training import shards
from covey.training.loop import learn

ALGO = small("ippo")
ALGOS = [small(name) for name, cls in UNCONSTRAINED.items() if not cls.continuous_only]


def share_right(algo, net, shown, steps):
    policy = learn(quiz(shown=shown, may_end=True), net, algo, seed=0, steps=steps, report=lambda _: None)
    return score(policy, 200, seed=0).metrics["right"].mean


@pytest.mark.parametrize("algo", ALGOS, ids=lambda algo: algo.name)
@pytest.mark.parametrize(
    ("net", "shown", "steps"),
    [(NetSettings(name="mlp", layer_norm=True), 100, 25_000), (NetSettings(name="rnn", features="raw"), 1, 50_000)],
    ids=["mlp-reads", "rnn-remembers"],
)
@pytest.mark.slow
def test_every_algorithm_learns_a_secret(algo, net, shown, steps):
    assert share_right(algo, net, shown, steps) > 0.95


@pytest.mark.parametrize("name", ["ippo", "qmix"])
@pytest.mark.slow
def test_muon_teaches_a_minimal_gru_to_remember_a_secret(name):
    algo = replace(small(name), optimiser="muon")
    assert share_right(algo, NetSettings(name="mingru", features="raw"), 1, 50_000) > 0.95


@pytest.mark.parametrize("algo", ALGOS, ids=lambda algo: algo.name)
@pytest.mark.slow
def test_every_algorithm_teaches_cash_to_act_on_its_capabilities(algo):
    env, net = Env(Roles(), World(barrier="none")), NetSettings(name="cash", width=8, hyper_depth=1, features="raw")
    policy = learn(env, net, algo, seed=0, steps=20_000, report=lambda _: None)
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.95


@pytest.mark.slow
def test_robots_with_their_own_weights_learn_their_own_parts_unseen():
    env = Env(Roles(visibility="hidden", sampled=False), World(barrier="none"))
    policy = learn(env, NetSettings(width=8, features="raw", individual=True), ALGO, 0, 30_000, lambda _: None)
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.95


@dataclass(frozen=True, kw_only=True)
class Pointing(Quiz):
    """Each robot earns more the more nearly it points at its nearest team-mate, who is somewhere else each time."""

    robots: int = 3
    horizon: int = 1

    def start(self, key):
        return jax.random.uniform(key, (self.robots, 3), minval=-0.9, maxval=0.9), super().start(key)[1]

    def react(self, now):
        offsets = self.observe(now)["mates"].values
        way = offsets[jnp.arange(self.robots), jnp.linalg.norm(offsets, axis=-1).argmin(axis=1)]
        return now._replace(state=now.state | {"way": way / jnp.linalg.norm(way, axis=1, keepdims=True)})

    def advance(self, now, actions, key):
        state = dict(now.state)
        right = (actions * state.pop("way")).sum(axis=1)
        return now._replace(state=state | {"right": right.mean()}), right

    def observe(self, now):
        return fields.team_positions(now.positions, self.order)


@pytest.mark.slow
def test_a_graph_learns_continuous_actions_towards_one_team_mate_of_any_number():
    env, net = Env(Pointing(), World(barrier="none", actions="offset")), NetSettings(name="graph", core="mlp", width=16)
    policy = learn(env, net, replace(ALGO, name="mappo", entropy_weight=0.0), 0, 60_000, lambda _: None)
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.85
    assert score(policy.on(replace(env, task=Pointing(robots=8))), 200, seed=0).metrics["right"].mean > 0.6


@pytest.mark.slow
def test_without_memory_a_secret_shown_once_is_lost():
    assert share_right(ALGO, NetSettings(name="mlp", features="raw"), shown=1, steps=50_000) < 0.3


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="uses two CPU devices")
@pytest.mark.slow
def test_shards_learn_the_same_on_one_device_as_on_two(monkeypatch):
    def weights_and_episodes():
        log = []
        policy = learn(quiz(shown=1), NetSettings(name="rnn", features="raw"), ALGO, 0, 1500, log.append)
        return ravel_pytree(policy)[0], sum(update.episodes for update in log)

    assert shards.mesh(ALGO.shards).size == 2
    weights, episodes = weights_and_episodes()
    assert episodes == 32 * (3 * 16 // 6)
    monkeypatch.setattr(shards, "mesh", lambda _: Mesh(jax.devices()[:1], shards.AXIS))
    np.testing.assert_array_equal(weights_and_episodes()[0], weights)


def test_the_loss_against_worked_values():
    params = ALGO.init(np.random.default_rng(0), untrained(quiz(robots=1), name="mlp", features="raw"))
    params = jax.tree.map(jnp.zeros_like, params)  # every chance is 0.2, and every value 0
    ratio, advantage = jnp.array([[1.5, 1.5, 0.5, 0.5], [1, -1, 1, -1]]).reshape(2, 4, 1, 1)
    batch = Batch(
        hidden=jnp.zeros((1, 1, 1, 0)),
        inputs=jnp.zeros((4, 1, 1, 2)),
        first=jnp.zeros((4, 1), bool),
        actions=jnp.zeros((4, 1, 1), int),
        log_prob=jnp.log(0.2 / ratio),
        advantage=advantage,
        value=jnp.ones((4, 1, 1)),
        target=jnp.full((4, 1, 1), 2.0),
    )
    gain = np.mean([1.2, -1.5, 0.5, -0.8])
    halfway = FIRST_CONTEXT._replace(remaining=0.5)
    assert ALGO.loss(params, halfway, batch)[0] == pytest.approx(-gain + 0.5 * 2 - 0.2 * 0.5 * np.log(5), abs=2e-4)
    # From an old value of 1 towards a target of -1, a value of 0 counts only as far as 0.8.
    published = replace(ALGO, clip_value=True, final_entropy=1).loss(
        params, halfway, batch._replace(target=-batch.value)
    )
    assert published[0] == pytest.approx(-gain + 0.5 * 1.8**2 / 2 - 0.2 * np.log(5), abs=2e-4)
    # Imitation has fallen from 2 to a quarter of that, and each of the five actions is as likely as the expert's.
    imitating, advised = (
        replace(ALGO, imitation_weight=2, final_imitation=0.25),
        batch._replace(expert_actions=batch.actions),
    )
    extra = imitating.loss(params, halfway, advised)[0] - ALGO.loss(params, halfway, batch)[0]
    assert extra == pytest.approx(0.5 * np.log(5), abs=2e-2)


@pytest.mark.slow
def test_nothing_compiles_twice(caplog):
    env, compiled = quiz(horizon=4), []
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for seed, steps in [(0, 2000), (1, 3000)]:
            policy = learn(
                env, NetSettings(), ALGO, seed, steps, lambda _: compiled.append(caplog.text.count("Compiling"))
            )
        assert len(compiled) == 4 + 6
        assert len(set(compiled)) == 1 and compiled[0] > 0

        memory, (state, step) = policy.start(), env.reset(jax.random.key(0))
        caplog.clear()
        for _ in range(3):
            memory, actions = policy.act(memory, step.observation)
            state, step = quiz(horizon=4).step(state, actions)
        assert caplog.text.count("Compiling") == 2
