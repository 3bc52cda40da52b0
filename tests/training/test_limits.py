"""What stops training: too little memory, and numbers that are not finite."""

from dataclasses import dataclass

import jax
import pytest
from support import Quiz

from covey.algorithms.ppo import PPO
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.env import Env
from covey.errors import CoveyError
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.training import loop, memory


@pytest.mark.parametrize(
    "keys", [{"algo.envs": 256}, {"algo.name": "qmix", "algo.replay": 4096}], ids=["rollout", "replay"]
)
@pytest.mark.slow
def test_the_estimate_of_memory_is_below_xla_s_own_account_and_not_far(keys):
    settings = resolve(REGISTRY, "navigation", None, {"algo.shards": 1, "net.name": "mlp"} | keys)
    training = loop.Training(settings.env, settings.net, settings.algo, {0: None}, 1)
    usage = training._update.memory_analysis()
    estimate = sum(memory.needs(settings.env, settings.net, settings.algo).values())
    assert 0.1 < estimate / (usage.argument_size_in_bytes + usage.temp_size_in_bytes) < 1


@dataclass(frozen=True, kw_only=True)
class Lavish(Quiz):
    def advance(self, now, actions, key):
        now, reward = super().advance(now, actions, key)
        return now, 1e30 * reward


@pytest.mark.slow
def test_a_loss_that_overflows_is_named():
    env, algo = Env(Lavish(), World(barrier="none")), PPO(envs=8, rollout=4, scale_returns=False)
    with pytest.raises(loop.Diverged, match=r"step 32 of seed 0: (entropy|value_loss) is NaN or infinite"):
        loop.learn(env, NetSettings(name="mlp", features="raw"), algo, 0, 1000, jax.block_until_ready)


def test_a_run_is_refused_for_its_job_s_limit_on_memory(monkeypatch):
    memory.require({"net.width": 10**9})
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    with pytest.raises(CoveyError, match=r"at least 1\.0 GB of memory, and there is 0\.5 GB"):
        memory.require({"net.width": 10**9})
