"""Tasks that a one-step learner fails: one pays late, and the other asks what was shown earlier."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import pytest
from support import UNCONSTRAINED, Quiz, small

from covey.env import Env
from covey.evaluation.scoring import score
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.tasks import fields
from covey.training.loop import learn

pytestmark = pytest.mark.slow


@dataclass(frozen=True, kw_only=True)
class Patience(Quiz):
    """Each robot is shown a cue at the start, and is asked for it once.

    A wrong answer pays `bait` at once, and a right one pays 1 at the end. A continuous action answers with its sign.
    """

    horizon: int = 5
    asked: int = 0
    bait: float = 0.0

    def start(self, key):
        cue = jax.random.randint(key, (self.robots,), 0, 2)
        return super().start(key)[0], {"cue": cue, "time": jnp.int32(0), "right": jnp.zeros(self.robots, bool)}

    def advance(self, now, actions, key):
        time, answers = now.state["time"], actions if actions.ndim == 1 else actions[:, 0] > 0
        right = jnp.where(time == self.asked, answers == now.state["cue"], now.state["right"])
        reward = self.bait * (~right & (time == self.asked)) + (right & (time == self.horizon - 1))
        return now._replace(state=now.state | {"time": time + 1, "right": right}), reward

    def ended(self, now):
        return now.state["time"] == self.horizon

    def observe(self, now):
        time = now.state["time"]
        return {
            "time": fields.numbers(jnp.full(self.robots, time / self.horizon), 0, 1),
            "cue": fields.numbers(jnp.where(time == 0, 2 * now.state["cue"] - 1, 0), -1, 1),
            "right": fields.numbers(now.state["right"], 0, 1),
        }

    def metrics(self, now):
        return {"right": now.state["right"].mean()}

    def expert(self, now):
        return now.state["cue"]


def share_right(name, task, net, **settings):
    algo = small(name, **{"gamma": 0.9} | settings)
    env = Env(task, World(barrier="none", actions="offset" if algo.continuous_only else "discrete"))
    network = NetSettings(name=net, features="raw", layer_norm=True, squashed=algo.squashes_actions)
    policy = learn(env, network, algo, 0, 50_000, lambda _: None)
    return score(policy, 200, seed=0).metrics["right"].mean


@pytest.mark.parametrize("name", UNCONSTRAINED)
def test_every_algorithm_passes_up_a_small_reward_for_a_late_one(name):
    assert share_right(name, Patience(bait=0.3), "mlp") > 0.95


@pytest.mark.parametrize("name", ["ippo", "vdn", "masac"])
def test_with_a_steep_discount_the_small_reward_wins(name):
    assert share_right(name, Patience(bait=0.3), "mlp", gamma=0.5) < 0.05


@pytest.mark.parametrize("name", UNCONSTRAINED)
def test_every_algorithm_remembers_a_cue(name):
    assert share_right(name, Patience(asked=3), "rnn") > 0.95


def test_without_memory_the_answer_is_a_guess():
    assert share_right("vdn", Patience(asked=3), "mlp") < 0.6
