import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from support import TINY, quiz

import covey
from covey.algorithms.ppo import PPO
from covey.algorithms.qlearning import QMIX
from covey.evaluation.scoring import score
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.nets.user import adapted
from covey.training.loop import learn


class Gated(covey.nets.RobotNetwork):
    name = "gated"

    cell: eqx.nn.GRUCell
    head: eqx.nn.MLP

    def __init__(self, key, inputs, width, outputs):
        cell_key, head_key = jax.random.split(key)
        self.cell, self.head = (
            eqx.nn.GRUCell(inputs, width, key=cell_key),
            eqx.nn.MLP(width, outputs, width, 1, key=head_key),
        )

    def step(self, hidden, inputs):
        return self.cell(inputs, hidden)

    def scores(self, hidden, inputs):
        return self.head(hidden)


@pytest.fixture(autouse=True)
def registered(new_process):
    covey.register(Gated)


SETTINGS = {"envs": 32, "rollout": 16, "learning_rate": 0.01, "gamma": 0.5}


@pytest.mark.parametrize(
    "algo", [PPO(**SETTINGS, entropy_weight=0.2), QMIX(**SETTINGS, replay=128)], ids=["ippo", "qmix"]
)
@pytest.mark.slow
def test_it_learns_to_remember(algo):
    policy = learn(
        quiz(shown=1), NetSettings(name="gated", width=16, user_network=adapted(Gated)), algo, 0, 60_000, lambda _: None
    )
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.95


@pytest.mark.slow
def test_its_run_exports_and_opens_wherever_its_class_is_registered(tmp_path, new_process):
    settings = TINY | {"net": {"width": 4, "features": "raw"}}
    run = covey.train("navigation", net=Gated, settings=settings, out=tmp_path / "run")
    assert run.not_exported is None
    new_process()
    with pytest.raises(covey.CoveyError, match=r"'gated'.*covey\.register"):
        covey.load(run)
    covey.register(Gated)
    assert covey.evaluate(run, episodes=2) == run.evaluation


def test_a_wrong_shape_is_named():
    class Narrow(Gated):
        def step(self, hidden, inputs):
            return jnp.zeros(3)

    with pytest.raises(covey.CoveyError, match=r"Narrow\.step must return one array of 32"):
        Policy.blank(quiz(), NetSettings(name="gated", user_network=adapted(Narrow)))


def test_a_network_without_weights_is_refused():
    class Empty(Gated):
        def __init__(self, key, inputs, width, outputs):
            self.cell, self.head = (lambda inputs, hidden: hidden), (lambda hidden: hidden[:outputs])

    with pytest.raises(covey.CoveyError, match="Empty has no weights"):
        Policy.blank(quiz(), NetSettings(name="gated", user_network=adapted(Empty)))
