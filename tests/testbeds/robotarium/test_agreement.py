"""The dry run's comparison of a script with Covey."""

from dataclasses import dataclass

import jax.numpy as jnp
import pytest
from support import Quiz, quiz, untrained

import covey
from covey.codegen import rules
from covey.codegen.agreement import Reference
from covey.env import Env
from covey.testbeds.calls import CHECKED
from covey.testbeds.robotarium.script.program import Program


@dataclass(frozen=True, kw_only=True)
class Waves(Quiz):
    def advance(self, now, actions, key):
        return super().advance(now, actions, key)[0], jnp.sinh(now.state["time"] / 2)

    def metrics(self, now):
        return {"right": jnp.cbrt(now.state["time"] + 1.0)}


@pytest.mark.parametrize(
    ("rule", "wrong", "message"),
    [
        ("sinh", "np.sin({0})", r"At time step 2, it has 0.479\d* for episode.step.reward and Covey has 0.521"),
        ("cbrt", "np.sqrt({0})", r"At time step 1, it has 1.414\d* for episode.step.metrics\['right'\]"),
        ("argmax", "np.argmin({0}, *{axes}).astype({dtype})", r"At time step 1, it has \d for actions"),
    ],
)
@pytest.mark.grid
def test_a_wrong_reward_metric_or_action_stops_the_export(tmp_path, monkeypatch, rule, wrong, message):
    monkeypatch.setitem(rules.TEMPLATES, rule, wrong)
    with pytest.raises(covey.CoveyError, match=message):
        covey.export(untrained(Env(Waves(), quiz().world), name="mlp"), tmp_path / "experiment.py")
    assert not list(tmp_path.iterdir())


def test_the_comparison_multiplies_in_full_precision():
    program = Program(untrained(quiz(), name="mlp"), 0)
    lowered = Reference(program.decide, program.examples[program.decide], CHECKED["decide"])._lowered
    products = [line for line in lowered.as_text().splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
