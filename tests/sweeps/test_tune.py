"""Searches. Most have a stand-in for the workers, whose scores are a known function of the settings."""

import json
import math
import shutil
import signal
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import distributed
import equinox as eqx
import numpy as np
import pytest
from support import TINY, Interruption, as_flags, covey_here

import covey
from covey import Choice, Range
from covey.algorithms.ppo import PPO
from covey.api.process import REGISTRY
from covey.api.tune import always_ahead, judge
from covey.config.keys import dotted
from covey.config.resolution import resolve
from covey.config.settings import parse
from covey.nets import RobotNetwork
from covey.runs import folder
from covey.sweeps import pools
from covey.sweeps.pruning import Pruner
from covey.sweeps.space import Trial, proposals, space_of
from covey.training.loop import Progress

FIXED = dotted(TINY) | {"algo.learning_rate": 1e-3, "algo.gamma": 0.9, "algo.gae_lambda": 0.9, "algo.entropy_weight": 0}
FIXED |= {"algo.relative_bonus": 0}
EPOCHS = {"algo.epochs": "1,2,3,4,5,6"}  # a search ends when it has tried them all


@pytest.fixture
def workers(monkeypatch):
    """`workers(score)` makes each run finish with that function of its settings, or fail with a text that it gives."""

    def install(score):
        def run_item(item, worker=None):
            ((path, tables),) = item["runs"].items()
            path, keys = Path(path), dotted(tables)
            if isinstance(value := score(keys), str):
                return value
            stored = json.loads((folder.SHIPPED / keys["task.name"] / folder.EVALUATION).read_text())
            stored["metrics"] = {name: {"mean": value, "sem": 0.0} for name in stored["metrics"]}
            (path / folder.EVALUATION).write_text(json.dumps(stored))
            rows = [f"steps,seconds,eval/{item['pruner']['metric']}", *(f"{120 * x},0,{value}" for x in (1, 2, 3, 4))]
            (path / folder.METRICS).write_text("\n".join(rows))
            (path / folder.MANIFEST).write_text('{"format": 4}')
            items.append(item)

        monkeypatch.setattr(pools, "run_item", run_item)
        return (items := [])

    return install


def tune(out, task="navigation", **more):
    usual = {"settings": FIXED | {"algo.epochs": 2}, "ranges": EPOCHS, "workers": 1}
    return covey.tune(task, out=out, **usual | more)


def best(out):
    return dotted(tomllib.loads((out / "best.toml").read_text()))


@pytest.mark.parametrize(("task", "epochs"), [("navigation", 6), ("material-transport", 1)])
def test_it_starts_from_the_default_and_confirms_the_best_in_the_task_s_direction(workers, tmp_path, task, epochs):
    items = workers(lambda keys: keys["algo.epochs"] + keys["run.seed"] / 10)
    result = tune(tmp_path, task, settings=FIXED | {"algo.epochs": 2, "task.robots": 4})
    assert result.trials[0].values == {"algo.epochs": 2} and len(result.trials) == 6
    assert result.better and result.gain == pytest.approx(abs(epochs - 2)) and result.interval[0] > 0
    assert best(tmp_path) == result.settings and (tmp_path / "search.png").exists()
    assert resolve(REGISTRY, task, tmp_path / "best.toml").algo.epochs == epochs
    runs = [(x["algo"]["epochs"], x["run"]["seed"]) for item in items for x in item["runs"].values()]
    assert sorted(x for x in runs if x[1]) == sorted((x, seed) for x in (2, epochs) for seed in range(1, 6))
    assert items[0]["pruner"]["quarter"] == 0 and items[5]["pruner"]["medians"][0] is not None


@pytest.mark.parametrize(
    ("on_fresh_seeds", "said"),
    [
        (lambda seed: (-1) ** seed, "not shown to be better"),
        (lambda seed: -1, "is worse than"),
        (lambda seed: "It crashed." if seed == 2 else 1, "failed on 1 of 5"),
    ],
)
def test_a_lucky_trial_does_not_reach_best_toml(workers, tmp_path, on_fresh_seeds, said):
    workers(lambda keys: 0 if keys["algo.epochs"] != 4 else on_fresh_seeds(keys["run.seed"]) if keys["run.seed"] else 9)
    result = tune(tmp_path)
    assert not result.better and said in result.verdict and best(tmp_path)["algo.epochs"] == 2
    assert "#   algo.epochs = 4" in (tmp_path / "best.toml").read_text()


def test_a_crash_does_not_end_a_search_even_if_it_is_the_default_s(workers, tmp_path):
    workers(lambda keys: "It crashed." if keys["algo.epochs"] == 2 else keys["algo.epochs"])
    result = tune(tmp_path)
    assert [x.error for x in result.trials] == ["It crashed."] + [None] * 5
    assert result.better and best(tmp_path)["algo.epochs"] == 6


def test_if_every_run_fails_it_says_why_and_tries_again_next_time(workers, tmp_path):
    workers(lambda keys: "The reward is NaN.")
    with pytest.raises(covey.CoveyError, match=r"Every run .* has failed .* The reward is NaN"):
        tune(tmp_path)
    assert not (tmp_path / "best.toml").exists()
    workers(lambda keys: 1)
    assert "None of the 5 other trials beat the default" in tune(tmp_path).verdict


def test_it_resumes_with_the_time_that_it_had_left_and_refuses_another_search(workers, tmp_path):
    def interrupt(trial):
        if trial.number == 2:
            raise Interruption

    items = workers(lambda keys: keys["algo.epochs"])
    with pytest.raises(Interruption):
        tune(tmp_path, progress=interrupt)
    state = json.loads((tmp_path / "search.json").read_text())
    (tmp_path / "search.json").write_text(json.dumps(state | {"seconds": 600}))
    before, out_of_time = len(items), tune(tmp_path)
    assert len(items) == before and not out_of_time.better and "more --minutes" in out_of_time.verdict
    result = tune(tmp_path, minutes=20)
    assert result.better and len(items) == 6 + 10
    assert [x.values for x in result.trials[:3]] == [x["values"] for x in state["trials"][:3]]
    assert tune(tmp_path, minutes=20) == result and len(items) == 6 + 10
    with pytest.raises(covey.CoveyError, match=r"differs in the range of algo\.epochs"):
        tune(tmp_path, ranges={"algo.epochs": "1:3"})
    with pytest.raises(covey.CoveyError, match="is not empty, and holds no search"):
        tune(tmp_path / "trials")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("navigation --range algo.gamma=0.9:0.9", "algo.gamma: The range from 0.9 to 0.9 is empty"),
        ("navigation --range algo.gamma=", "algo.gamma: A choice needs one or more"),
        ("navigation --range algo.gama=0.5:0.9", "Did you mean 'algo.gamma'"),
        ("navigation --range algo.gamma=0.5:2", "algo.gamma must be a number from 0 to 1, not 2"),
        ("navigation --range algo.gamma=0:1:log", "must begin above 0"),
        ("navigation --range algo.gamma=a:b", "must be finite numbers"),
        ("navigation --range algo.gamma=0:1:2", "must look like"),
        ("navigation --range algo.epochs=1.2:1.8", "does not have several values"),
        ("navigation --range algo.optimiser=adam,sgd", "Unknown algo.optimiser 'sgd'"),
        ("navigation --range task.robots=2:4", "task.robots cannot be searched"),
        ("navigation --minutes 0", "minutes must be a number above 0"),
        ("navigation --set run.actor=expert", "nothing to tune"),
        ("navigation --config shipped.toml", "Every setting that declares a range is fixed"),
        ("tag", "Give every side but one a fixed actor"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder.SHIPPED / "navigation" / folder.SETTINGS, "shipped.toml")
    done = covey_here("tune", *arguments.split())
    assert done.returncode == 2 and message in done.stderr and not Path("runs").exists()


def test_without_optuna_it_names_the_extra(monkeypatch):
    monkeypatch.setattr("covey.errors.find_spec", lambda package: None)
    with pytest.raises(covey.CoveyError, match=r"optuna.*\[tune\]"):
        covey.tune("navigation")


@dataclass(frozen=True, kw_only=True)
class Penalised(PPO):
    name: str = "penalised"
    penalty: Annotated[float, Range(1, 10, log=True)] = 1


class Narrow(RobotNetwork):
    name = "narrow"
    width: Annotated[int, Choice(3, 5)] = eqx.field(static=True)
    head: eqx.nn.Linear

    def __init__(self, key, inputs, width, outputs):
        self.width, self.head = width, eqx.nn.Linear(width, outputs, key=key)

    def step(self, hidden, inputs):
        return hidden

    def scores(self, hidden, inputs):
        return self.head(hidden)


def test_a_user_s_classes_declare_ranges_and_a_given_range_keeps_the_declared_scale():
    keys = FIXED | {"algo.name": "penalised", "net.name": "narrow", "algo.penalty": 2}
    settings = parse(REGISTRY.including(Penalised, Narrow), keys | {"task.name": "navigation"})
    space = space_of(settings, ["algo.gamma"], {"algo.learning_rate": "1e-4:1e-3", "algo.clip": "0.1:0.3"})
    assert space["net.width"] == Choice(3, 5) and repr(space["algo.penalty"]) == repr(Range(1.0, 10.0, log=True))
    assert space["algo.learning_rate"] == Range(1e-4, 1e-3, log=True) and space["algo.clip"] == Range(0.1, 0.3)
    assert "algo.gamma" not in space and "algo.epochs" in space


@pytest.mark.parametrize("sign", [1, -1])
def test_proposals_move_towards_better_scores(sign):
    space = {"x": Range(1e-4, 1.0, log=True), "n": Range(1, 3), "width": Choice(16, 32)}
    trials, distances = [Trial(0, {"x": 5.0, "n": 9, "width": 4}, error="outside the space")], []
    for number in range(1, 41):
        distances.append(abs(math.log10((values := next(proposals(space, trials, sign, seed=0)))["x"]) + 3))
        score = -sign * distances[-1]
        trials.append(Trial(number, values, score=score, stopped_early=distances[-1] > 1, quarters={1: score}))
    assert np.median(distances[-20:]) < 0.5  # at random it is 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_trial_whose_seeds_all_win_by_very_different_amounts_is_better(sign):
    default, best = (np.column_stack([sign * np.array(x), [0.1] * 5]) for x in ([0, 0, 0, 0, 0.1], [3, 9, 6, 25, 11]))
    assert judge(default, best, sign, 500)[1][0] < 0 and always_ahead(default, best, sign)
    assert not always_ahead(best, default, sign) and not always_ahead(
        default, default + np.array([sign * 0.3, 0]), sign
    )


def test_with_no_true_gain_a_trial_is_seldom_called_better():
    rng = np.random.default_rng(0)
    runs = np.stack([rng.normal(size=(200, 2, 5)), np.zeros((200, 2, 5))], axis=-1)
    assert np.mean([judge(*pair, 1, 500)[1][0] > 0 or always_ahead(*pair, 1) for pair in runs]) <= 0.025


@pytest.mark.parametrize(
    ("steps", "score", "sign", "spare", "stopped"),
    [
        (25, 1, 1, 1e6, True),
        (25, 2, 1, 1e6, False),
        (25, 1, -1, 1e6, False),
        (25, 3, -1, 1e6, True),
        (50, 0, 1, 1e6, False),  # too few trials have come this far
        (75, 0, 1, 0, False),
        (25, 3, 1, 2000, True),  # it and two more runs need 2,750 s
        (25, 3, 1, 4000, False),
    ],
)
def test_a_trial_is_stopped_if_it_is_behind_the_median_or_too_slow(steps, score, sign, spare, stopped):
    pruner, calls = Pruner(math.inf, 25, "x", sign, (2, None), time.time() + spare, repeats=2), []
    for update in (Progress(1, 100, 10, 0, {}, {}), Progress(steps, 100, 10 * steps, 0, {}, {}, {"x": score})):
        update.send(pruner, None, lambda: calls.append("stop"))
    assert bool(calls) == stopped


def test_at_the_deadline_a_run_is_saved_and_none_begins(monkeypatch, tmp_path):
    monkeypatch.setattr(signal, "raise_signal", (raised := []).append)
    Pruner(deadline=0)(Progress(1, 100, 1, 0, {}, {}))
    assert raised == [signal.SIGTERM]
    assert "out of time" in pools.run_item({"cwd": tmp_path, "home": tmp_path, "pruner": {"deadline": 0}})


@pytest.mark.slow
def test_real_runs_on_dask_against_a_side_from_a_file_whose_stored_copy_is_not_trusted(tmp_path, unshown):
    source = "import covey, jax.numpy as jnp\nstill = covey.actor(lambda view: jnp.zeros(1, int))"
    (prey := tmp_path / "still.py").write_text(source)
    out, keys = tmp_path / "search", FIXED | {"task.robots": 3, "algo.epochs": 1, "algo.shards": 1}
    flags = ["tag", "--side", f"prey={prey}", "--out", out, *as_flags(keys), "--range", "algo.clip=0.2"]
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:
        done = covey_here("tune", *flags, "--scheduler", cluster.scheduler_address)
    assert done.returncode == 0, done.stderr
    score = folder.read_history(out / "trials" / "0")["eval/predators_return"][-1]
    assert f"Trial 0 (the default) scored {score:.4g}" in done.stdout
    run = covey.train("tag", config=out / "best.toml", sides={"prey": prey}, out=tmp_path / "run")
    assert (run.path / folder.WEIGHTS).read_bytes() == (out / "trials" / "0" / folder.WEIGHTS).read_bytes()

    (out / "trials" / "0" / folder.MANIFEST).rename(out / "trials" / "0" / folder.STARTED)
    (out / "trials" / "0" / "sides" / "prey" / "actor.py").write_text("raise SystemExit('It was executed.')")
    assert "add --trust" in covey_here("tune", *flags).stderr
