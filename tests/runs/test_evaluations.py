"""Evaluations during training, and what a progress function can do."""

import json
import pickle

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from support import TINY, Interruption, interrupt_at, tensorboard_scalars, weights_and_log

import covey
from covey.api.process import REGISTRY
from covey.evaluation.episodes import MAX_SEED
from covey.runs import folder
from covey.sweeps import pools
from covey.sweeps.grid import plan

pytestmark = pytest.mark.usefixtures("unshown")

EVALUATED = TINY | {"run.eval_every": 140, "run.checkpoint_seconds": 0}  # 10 updates of 48 steps


@pytest.fixture
def evaluated(tmp_path):
    return covey.train("navigation", settings=EVALUATED | {"run.tensorboard": True}, out=tmp_path / "evaluated")


def test_evaluations_are_logged_on_other_episodes_than_the_final_one(evaluated):
    history = evaluated.history()
    due = np.isfinite(history["eval/return"])
    steps, returns = history["steps"][due], history["eval/return"][due]
    assert list(steps) == [144, 288, 432, 480]
    assert returns[-1] == pytest.approx(covey.evaluate(evaluated, episodes=2, seed=MAX_SEED).episode_return.mean, 1e-4)
    assert returns[-1] != pytest.approx(evaluated.evaluation.episode_return.mean, 1e-2)
    np.testing.assert_allclose(tensorboard_scalars(evaluated, "eval/return"), np.column_stack([steps, returns]), 1e-4)
    assert list(evaluated.plot("return").axes[0].lines[1].get_ydata()) == list(returns)


def test_evaluating_changes_nothing_else_and_is_off_by_default(evaluated, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.runs.fit._evaluate", None)
    plain = covey.train("navigation", settings=TINY, out=tmp_path / "plain", progress=lambda update: True)
    weights, log = weights_and_log(evaluated)
    assert weights_and_log(plain) == (weights, [{k: x for k, x in row.items() if "eval/" not in k} for row in log])
    assert plain.evaluation == evaluated.evaluation and not plain.stopped_early


def test_a_resumed_run_has_the_same_evaluations(evaluated, tmp_path):
    with pytest.raises(Interruption):
        covey.train("navigation", settings=EVALUATED, out=tmp_path / "cut", progress=interrupt_at(288))
    assert weights_and_log(covey.resume(tmp_path / "cut")) == weights_and_log(evaluated)


def test_a_progress_function_gets_the_policy_of_its_update_only_while_it_runs(tmp_path):
    updates = []

    def watch(update):
        updates.append(update)
        if update.evaluation:
            scored = covey.evaluate(update.policy, episodes=2, seed=MAX_SEED)
            assert scored.episode_return.mean == update.evaluation["return"]
            assert next(iter(update.evaluation)) == "success"

    run = covey.train("navigation", settings=EVALUATED, out=tmp_path / "run", progress=watch)
    early, last, final = (ravel_pytree(x.policy)[0] for x in (updates[2], updates[-1], run))
    assert (last == final).all() and (early != final).any()
    assert pickle.loads(pickle.dumps(updates[0])) == updates[0]
    for too_late in (lambda: updates[0].policy, updates[0].stop):
        with pytest.raises(covey.CoveyError, match="inside the progress function"):
            too_late()


def test_a_stopped_run_is_finished_and_a_sweep_does_not_take_it_for_a_whole_one(tmp_path, monkeypatch):
    home = tmp_path / "grid"
    run = covey.train("navigation", settings=TINY, out=home / "short", progress=lambda x: x.steps >= 96 and x.stop())
    assert run.stopped_early and json.loads((run.path / folder.MANIFEST).read_text())["steps"] == 96
    assert list(covey.resume(run).history()["steps"]) == [48, 96]
    assert covey.evaluate(run, episodes=2) == run.evaluation
    monkeypatch.setattr(pools, "run_item", lambda *_: "not started")
    (file := tmp_path / "grid.toml").write_text((run.path / folder.SETTINGS).read_text())
    assert covey.sweep(file, home).skipped == []
    whole = covey.train("navigation", settings=EVALUATED, out=home / "whole")
    assert covey.sweep(file, home).skipped == [whole.path]


@pytest.mark.parametrize(
    ("line", "every"), [("run.steps = 4e6", 200_000), ("run.steps = 9", 10_000), ("run.eval_every = 0", 0)]
)
def test_a_sweep_evaluates_unless_its_file_says_otherwise(tmp_path, line, every):
    (file := tmp_path / "grid.toml").write_text(f"task = {{ name = 'navigation', horizon = 10 }}\n{line}")
    assert [run.settings.run.eval_every for run in plan(REGISTRY, file)] == [every]


@pytest.mark.slow
@pytest.mark.parametrize(("sides", "pool"), [({}, 2), ({"prey": "expert"}, 0)])
def test_sides_are_evaluated_and_a_stopped_pool_holds_only_earlier_weights(tmp_path, sides, pool):
    def stop(update):
        if update.steps == 288:
            assert set(update.policy.actors) == {"predators", "prey"}
            update.stop()

    settings = EVALUATED | {"task": {"horizon": 5}, "run.pool": 4}
    run = covey.train("tag", settings=settings, sides=sides, out=tmp_path / "run", progress=stop)
    expected = covey.evaluate(run, episodes=2, seed=MAX_SEED).metrics["prey_return"].mean
    assert run.history()["eval/prey_return"][-1] == pytest.approx(expected, 1e-4)
    assert len(folder.runs_in(run.path / folder.POOL)) == pool
