"""The dry run's comparison of a script with Covey."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from support import Quiz, quiz, untrained

import covey
from covey.codegen import rules
from covey.env import Env
from covey.testbeds.robotarium.agreement import Original
from covey.testbeds.robotarium.script import Program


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


def test_rounding_may_decide_a_tie_or_a_threshold_and_nothing_else():
    def decide(x):
        beyond = x * 3 > 0.9
        return (x * 3).argmax(), beyond, jnp.where(beyond, 10.0, -10.0).sum()

    original = Original(decide, (np.zeros(3, np.float32),))

    def difference(x, best, beyond, total):
        given = np.array(x, np.float32)
        columns = [x[None] for x in (given, np.int32(best), np.array(beyond), np.float32(total))]
        return next((original.difference(row, expected) for _, row, expected in original.mismatches(columns)), None)

    tied, clear = [0.3, 0.3, 0.1], [0.3001, 0.2999, 0.1]
    assert difference(tied, 0, [True, True, False], 10) is None
    assert difference(tied, 1, [False, False, False], -30) is None
    assert difference(tied, 1, [False, False, True], -30)
    assert difference(clear, 0, [True, False, False], -10) is None
    assert difference(clear, 1, [True, False, False], -10)
    assert difference(clear, 0, [True, False, False], -10.01)
    assert difference(clear, 0, [True, False, False], np.nan)


def test_the_comparison_multiplies_in_full_precision():
    program = Program(untrained(quiz(), name="mlp"), 0)
    lowered = Original(program.decide, program.examples[program.decide])._lowered
    products = [line for line in lowered.as_text().splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
