"""The main job, through the command line and from Python."""

import csv
import json
import re
import shutil
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from support import TINY, covey_command, covey_here, tensorboard_scalars, untrained

import covey

pytestmark = pytest.mark.slow

SETTINGS = ["--net", "mlp", "--seed", 3, "--steps", "3e5", "--set", "task.horizon=40", "--set", "task.robots=2"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("mon équipe")
    done = covey_command("train", "navigation", *SETTINGS, cwd=home)
    assert done.returncode == 0, done.stderr
    return home / "runs" / "navigation-ippo-mlp-seed3", done


def test_it_leaves_a_whole_run_and_says_so(trained):
    run, done = trained
    names = {"run.json", "settings.toml", "weights.safetensors", "metrics.csv", "evaluation.json"}
    assert {path.name for path in run.iterdir()} == names | {"episodes.safetensors", "episode.gif", "experiment.py"}
    assert list(run.parent.iterdir()) == [run]
    assert {"covey", "jax", "python"} <= set(json.loads((run / "run.json").read_text())["versions"])
    assert re.search(r"success \d\.\d\d +[\d,]+ steps/s +\d+:\d\d left", done.stderr)
    assert "success" in done.stdout and "published" not in done.stdout  # the task has other options
    assert run.name in done.stdout
    assert f"{json.loads((run / 'run.json').read_text())['kernel']} kernel" in done.stdout


def test_the_team_learns_and_the_saved_policy_scores_what_was_last_logged(trained, tmp_path):
    run, done = trained
    moved = shutil.copytree(run, tmp_path / "moved")
    scored = json.loads(covey_here("eval", moved, "--json").stdout)
    assert scored == json.loads((run / "evaluation.json").read_text())
    assert f"{scored['return']['mean']:.3f}" in done.stdout
    log = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert float(log[0]["return"]) < -35
    assert scored["return"]["mean"] > -20
    assert scored["return"]["mean"] == pytest.approx(float(log[-1]["return"]), abs=2)


def test_the_same_seed_gives_the_same_weights_in_a_new_process_and_another_does_not(trained, tmp_path, unshown):
    run, _ = trained
    for seed, same in [(3, True), (4, False)]:
        out = tmp_path / str(seed)
        covey_here("train", "navigation", "--config", run / "settings.toml", "--seed", seed, "--out", out)
        assert ((out / "weights.safetensors").read_bytes() == (run / "weights.safetensors").read_bytes()) == same


def test_a_run_from_trained_weights_starts_as_good_as_they_are_and_takes_their_settings(trained, tmp_path, unshown):
    run, _ = trained
    done = covey_here(
        "train", "--from", run, "--steps", 13_000, "--seed", 5, "--out", tmp_path / "more", "--tensorboard"
    )
    assert done.returncode == 0, done.stderr
    assert covey.load(tmp_path / "more").env == covey.load(run).env
    scratch, more = (
        list(csv.DictReader((x / "metrics.csv").read_text().splitlines())) for x in (run, tmp_path / "more")
    )
    assert float(more[0]["return"]) == pytest.approx(float(scratch[-1]["return"]), abs=2)
    assert tensorboard_scalars(tmp_path / "more", "scores/return") == [
        (int(row["steps"]), pytest.approx(float(row["return"]), rel=1e-4)) for row in more
    ]


def test_a_graph_policy_trains_on_in_a_larger_team_and_another_network_is_refused(tmp_path, unshown):
    env, larger = covey.make("warehouse", robots=2, horizon=5), {"task.robots": 4, "algo.learning_rate": 1e-9}
    graph, mlp = (untrained(env, name=name, width=4, core="mlp", features="raw") for name in ("graph", "mlp"))
    settings = {"algo": TINY["algo"], "run": TINY["run"]} | larger
    run = covey.train(start=graph, settings=settings, out=tmp_path / "graph")
    assert run.policy.env.robots == 4
    np.testing.assert_allclose(ravel_pytree(run.policy)[0], ravel_pytree(graph)[0], atol=1e-5)
    with pytest.raises(covey.CoveyError, match="do not fit these settings"):
        covey.train(start=mlp, settings=settings, out=tmp_path / "mlp")


def test_a_run_is_never_overwritten(trained):
    run, _ = trained
    before = {path: path.read_bytes() for path in run.iterdir()}
    done = covey_here("train", "warehouse", "--out", run)
    assert done.returncode == 2
    assert "already holds a run" in done.stderr
    assert {path: path.read_bytes() for path in run.iterdir()} == before


@pytest.mark.parametrize("error", [covey.CoveyError("It broke."), ZeroDivisionError("It broke.")], ids=repr)
@pytest.mark.parametrize(("broken", "kept"), [("render", "experiment.py"), ("export", "episode.gif")])
def test_a_failure_to_draw_or_to_export_is_told_and_does_not_cost_the_other(
    trained, tmp_path, monkeypatch, caplog, broken, kept, error
):
    run = shutil.copytree(trained[0], tmp_path / "run", ignore=shutil.ignore_patterns("*.gif", "*.py"))
    for job in ("render", "export"):
        monkeypatch.setattr(f"covey.api.train.{job}", lambda policy, path, **_: path.touch())
    monkeypatch.setattr(f"covey.api.train.{broken}", Mock(side_effect=error))
    done = covey_here("resume", run)
    assert done.returncode == 0
    assert (run / kept).exists()
    assert "It broke." in done.stdout + caplog.text


def test_matplotlib_is_imported_before_drawing_and_exporting_run_side_by_side(trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained[0], tmp_path / "run", ignore=shutil.ignore_patterns("*.gif", "*.py"))
    imported, seen, both_began = [], [], threading.Barrier(2, timeout=60)
    monkeypatch.setattr("covey.api.train.import_module", imported.append)
    for job in ("render", "export"):
        monkeypatch.setattr(f"covey.api.train.{job}", lambda *_, **__: (seen.extend(imported), both_began.wait()))
    resumed = covey.resume(run)
    assert seen == ["covey.reporting.picture"] * 2
    assert resumed.not_drawn is resumed.not_exported is None


def test_from_python_a_team_too_large_for_the_testbed_still_gets_its_run(tmp_path):
    small = {"task.robots": 21, "task.horizon": 2, "algo.envs": 16, "algo.rollout": 2, "run.eval_episodes": 2}
    log = []
    run = covey.train("navigation", net="mlp", steps=33, settings=small, out=tmp_path / "run", progress=log.append)
    assert [(update.steps, update.total) for update in log] == [(32, 64), (64, 64)]
    assert covey.evaluate(run, episodes=2) == run.evaluation
    assert "testbed has 20 robots" in run.not_exported
    assert covey.load(run).env.robots == 21
    assert not (run.path / "experiment.py").exists()
