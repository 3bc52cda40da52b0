"""The TorchRL environment. `.ci/run` installs PyTorch for these."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from support import ROOT, Quiz

import covey
from covey.tasks import Competition, fields

pytest.importorskip("torchrl")

import torch
from torchrl.envs.utils import check_env_specs, check_marl_grouping

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("new_process")]


@dataclass(frozen=True, kw_only=True)
class Duel(Quiz):
    name = "duel"
    sides = Competition(red=[0, 2], blue=[3, 1])
    robots: int = 4
    may_end: bool = True

    def observe(self, now):
        return super().observe(now) | {
            "allowed": fields.action_mask(jnp.arange(5) != (now.state["secret"][:, None] + 1) % 5)
        }

    def signals(self, now):
        return {"cost": np.arange(4.0), "state": now.positions}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("navigation", {"features": True}),
        ("tag", {"world": {"actions": "velocity"}}),
        (Duel, {"world": {"barrier": "none"}}),
    ],
)
def test_torchrl_s_own_checks_pass(task, options):
    env = covey.adapters.torchrl.make(task, 6, **options)
    check_env_specs(env)
    check_env_specs(env, break_when_any_done=False)
    check_marl_grouping(env.group_map, [f"agent_{x}" for x in range(sum(map(len, env.group_map.values())))])


def test_a_rollout_through_resets_keeps_each_robot_with_its_side():
    env = covey.adapters.torchrl.make(Duel, 8, world={"barrier": "none"})

    def answer(tensordict):
        for side in env.group_map:
            tensordict[side, "action"] = tensordict[side, "observation"][..., 1].long()
        return tensordict

    def rollout(policy):
        env.set_seed(2)
        return env.rollout(14, policy, break_when_any_done=False)

    steps = rollout(answer)
    time, after = steps["blue", "observation"][..., 0, 0], steps["next"]
    assert all((after[side, "reward"] == 1).all() for side in env.group_map)
    assert (after["blue", "info", "cost"][..., 0] == torch.tensor([3, 1])).all()
    assert torch.equal(after["blue", "observation"][..., 0, 0], time + 1)  # also at an episode's end
    assert torch.equal(time[:, 1:], torch.where(after["done"][:, :-1, 0], 0, time[:, :-1] + 1))
    assert after["terminated"].any() and torch.equal(after["truncated"][..., 0], time == 5)
    assert torch.equal(rollout(answer)["red", "action"], steps["red", "action"])
    drawn = rollout(None)["red"]
    assert drawn["action_mask"].gather(-1, drawn["action"][..., None]).all()


def test_the_batched_environment_takes_and_returns_tensors():
    batch, plain = (covey.adapters.vector.make("navigation", 4, arrays=x) for x in ("torch", "numpy"))
    batch.reset().observation.zero_()
    plain.reset()
    step, expected = batch.step(torch.ones(4, 3, dtype=torch.long)), plain.step(np.ones((4, 3), int))
    assert step.terminated.dtype == torch.bool and np.array_equal(step.observation.numpy(), expected.observation)


def test_benchmarl_learns_navigation(tmp_path, monkeypatch):
    callback, returns = pytest.importorskip("benchmarl.experiment").Callback, []
    monkeypatch.syspath_prepend(ROOT / "examples")  # BenchMARL pickles the task's class by its module's name
    from in_benchmarl import CoveyTask, experiment

    class Returns(callback):
        def __reduce__(self):
            return callback, ()

        def on_train_end(self, training_td, group):
            returns.append(self.experiment.mean_return)

    brief = {"save_folder": tmp_path, "max_n_frames": 10 * 6464, "evaluation": False}
    experiment(CoveyTask("navigation", {"features": True}), callbacks=[Returns()], **brief).run()
    assert returns[0] < -100 and returns[-1] > -30
