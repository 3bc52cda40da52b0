"""Sides together with Covey's other features, mostly in a user's own task with three of them."""

import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, Quiz, covey_here, small

import covey
from covey.env import Env
from covey.env.side import Side
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.sim.world import World
from covey.tasks import Competition, fields
from covey.training.loop import Diverged, Training

pytestmark = pytest.mark.usefixtures("unshown")

RACE = '''
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from covey.sim.world import World
from covey.tasks import Competition, Task, fields
from covey.tasks.declarations import Physics


@dataclass(frozen=True, kw_only=True)
class Race(Task):
    """A robot earns 1 for playing the number that it is shown."""

    name = "race"
    headline = "right"
    ticks = 1
    sides = Competition(red=[0], blue=[1], grün=[2])
    physics = Physics(world=World(barrier="none"))

    robots: int = 3
    horizon: int = 3

    def start(self, key):
        poses = jnp.zeros((3, 3)).at[:, 0].set(0.5 * jnp.arange(3))
        return poses, (jax.random.randint(key, (3,), 0, 5), jnp.zeros(()))

    def advance(self, now, actions, key):
        right = (actions == now.state[0]).astype(float)
        return now._replace(state=(now.state[0], right.mean())), right

    def observe(self, now):
        return {"shown": fields.categories(now.state[0], 0, 4)}

    def metrics(self, now):
        return {"right": now.state[1]}

    def expert(self, now):
        return now.state[0]

    def scene(self, now):
        return []
'''
NET = {"net.name": "mlp", "net.width": 4, "net.features": "raw"}
BRIEF = {"algo.envs": 16, "algo.rollout": 3, "run.steps": 192, "run.eval_episodes": 20, "run.pool": 2}


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    (path := tmp_path_factory.mktemp("race") / "race.py").write_text(RACE, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def pair(race):
    """Red and blue learn by self-play, against a fixed third side."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("covey.api.train._try", lambda run: None)
        return covey.train(race, algo="pqn", settings=NET | BRIEF, sides={"grün": "idle"}, out=race.parent / "pair")


def untrained(env):
    return Policy.create(np.random.default_rng(0), env, NetSettings(name="mlp", width=4, features="raw"))


def assert_same_weights(first, second):
    jax.tree.map(assert_array_equal, first.network, second.network)


@pytest.mark.slow
def test_a_pool_entry_plays_once_the_other_sides_are_given_and_keeps_its_algorithm(pair, tmp_path):
    early = pair.path / "pool" / "1"
    assert covey.evaluate(early, episodes=5, sides={"grün": "expert"}).metrics["grün_return"].mean == 3
    with pytest.raises(covey.CoveyError, match="--side grün=expert"):
        covey.evaluate(early)
    run = covey.train(start=early, settings=BRIEF, sides={"grün": "idle"}, out=tmp_path / "run")
    assert 'name = "pqn"' in (run.path / "settings.toml").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["report", "resume"])
@pytest.mark.parametrize("part", ["pool/1", "sides/grün"])
def test_a_part_of_a_run_is_not_called_damaged(pair, command, part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = covey_here(command, pair.path / part)
    assert done.returncode == 2 and "no scores of its own" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_a_sweep_starts_one_side_from_a_run_and_scores_baselines_against_the_same_opponents(race, pair, tmp_path):
    keys = NET | BRIEF | {"task.name": str(race), "run.start": str(pair.path), "algo.learning_rate": 1e-12}
    keys |= {"run.sides": ["blue=expert", "grün=idle"], "run.actor": ["trained", "idle"]}
    (tmp_path / "grid.toml").write_text("\n".join(f"{key} = {json.dumps(x)}" for key, x in keys.items()))
    sweep = covey.sweep(tmp_path / "grid.toml", tmp_path / "runs", workers=1)
    assert not sweep.failed
    idle, trained = sorted(sweep.trained)
    pairs = zip(*(jax.tree.leaves(covey.load(run)["red"]) for run in (trained, pair)), strict=True)
    assert all(np.allclose(new, old, atol=1e-8) for new, old in pairs)
    assert covey.load(idle).name == "blue=expert, grün=idle, red=idle"
    assert covey.resume(idle).evaluation.metrics["blue_return"].mean == 3
    assert len(covey.sweep(tmp_path / "grid.toml", tmp_path / "runs").skipped) == 2


@pytest.mark.slow
def test_a_report_names_the_opponents_and_every_run_plays_in_its_matches(race, pair, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.api.report.render", lambda run, out: out.touch() or out)
    sides = {"red": "expert", "grün": "expert"}
    blue = covey.train(race, algo="pqn", settings=NET | BRIEF, sides=sides, out=tmp_path / "blue")
    page = covey.report([pair, blue], tmp_path / "report.html", actors=["expert"]).read_text(encoding="utf-8")
    rows = csv.DictReader((tmp_path / "report.csv").read_text(encoding="utf-8").splitlines())
    first, second = "against grün=idle", "against grün=expert and red=expert"
    scores = {row["method"]: float(row["mean"]) for row in rows}
    assert list(scores) == [f"{method} {opponents}" for method in ("pqn", "expert") for opponents in (second, first)]
    assert scores[f"expert {first}"] < scores[f"expert {second}"] == 1
    assert f"(columns)<th>pqn {second}<th>pqn {first}<th>pqn {first}, early<th>expert<th>random<tbody>" in page


@pytest.mark.slow
def test_a_controller_of_all_the_robots_is_scored_in_a_report_but_plays_no_side(race, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.api.report.render", lambda run, out: out.touch() or out)
    run = covey.train(race, settings={"run.actor": "idle"}, out=tmp_path / "run")
    everyone = covey.actor(lambda view: view.state.state[0], privileged=True)
    page = covey.report(run, tmp_path / "report.html", actors=[everyone]).read_text(encoding="utf-8")
    assert "<th>lambda" in page and "(columns)<th>idle<th>expert<th>random<tbody>" in page


@pytest.mark.slow
def test_a_run_loads_with_opponents_from_another_side_a_cooperative_task_and_python(race, tmp_path):
    (alone := tmp_path / "alone.py").write_text(
        RACE.replace("sides = ", "# ").replace('"race"', '"alone"'), encoding="utf-8"
    )
    red, anyone = untrained(Side(covey.make(race), "red")), untrained(covey.make(alone))
    run = covey.train(race, settings=NET | BRIEF, sides={"blue": red, "grün": anyone}, out=tmp_path / "run")
    match = covey.load(shutil.move(run.path, tmp_path / "moved"))
    assert_same_weights(match["blue"], red)
    assert_same_weights(match["grün"], anyone)
    assert covey.evaluate(match, episodes=20) == run.evaluation


@pytest.mark.slow
def test_a_run_finds_a_function_that_played_a_side_by_its_name(race, tmp_path, new_process):
    def knowing(view):
        return view.observation["shown"].astype(int)

    actor = covey.actor(knowing)
    run = covey.train(race, settings=NET | BRIEF, sides={"blue": actor, "grün": actor}, out=tmp_path / "run")
    assert covey.evaluate(run, episodes=5).metrics["blue_return"].mean == 3
    new_process()
    with pytest.raises(covey.CoveyError, match=r"covey\.register"):
        covey.load(run, trust=True)
    covey.register(covey.actor(knowing))
    assert covey.load(run, trust=True)["blue"].name == "knowing"


def test_a_function_that_a_run_could_not_find_again_is_refused(race, tmp_path):
    def playing(move):
        def always(view):
            return jnp.array([move])

        return covey.actor(always)

    for sides in ({"blue": covey.actor(lambda view: jnp.array([0]))}, {"blue": playing(1), "grün": playing(2)}):
        with pytest.raises(covey.CoveyError, match="a name of its own"):
            covey.train(race, settings=NET | BRIEF, sides=sides, out=tmp_path / "run")


@pytest.mark.slow
def test_check_tries_an_algorithm_and_says_which_side_is_hollow(race, tmp_path, caplog):
    lazy = RACE.replace("jax.random.randint(key, (3,), 0, 5)", "jax.random.randint(key, (3,), 0, 5).at[1].set(0)")
    (tmp_path / "lazy.py").write_text(lazy.replace('barrier="none"', ""), encoding="utf-8")
    said = []
    covey.check(tmp_path / "lazy.py", algo=ROOT / "examples" / "own_algorithm.py", settings=NET, progress=said.append)
    assert any("2 updates of my-vdn" in line for line in said)
    assert "For the side blue: The expert (3) is no better than idle (3)" in caplog.text


def test_a_user_s_algorithm_is_traced_as_each_side_will_run_it(race, tmp_path):
    text = (ROOT / "examples" / "own_algorithm.py").read_text()
    (tmp_path / "algo.py").write_text(
        text.replace("q, _ = q_values", "assert batch.actions.shape[2] > 1; q, _ = q_values")
    )
    with pytest.raises(covey.CoveyError, match=r"algo\.py, line \d+"):
        covey.train(race, algo=tmp_path / "algo.py", settings=NET, out=tmp_path / "run")


@pytest.mark.parametrize("metric", ["red_return", "blue_entropy"])
def test_a_metric_cannot_take_the_name_of_a_side_s_column(metric, tmp_path):
    text = RACE.replace('{"right": now.state[1]}', f'{{"right": now.state[1], "{metric}": 0.0}}')
    (tmp_path / "race.py").write_text(text, encoding="utf-8")
    with pytest.raises(covey.CoveyError, match=f"Rename the metric '{metric}'"):
        covey.make(tmp_path / "race.py")


def test_a_policy_that_tells_sides_apart_by_their_places_refuses_a_larger_team(tmp_path):
    with pytest.raises(covey.CoveyError, match="which side"):
        covey.evaluate("tag", settings={"task.robots": 4})
    with pytest.raises(covey.CoveyError, match="which side"):
        covey.train("tag", settings={"run.trials": ["task.robots=4"]}, steps=1, out=tmp_path / "run")


@dataclass(frozen=True, kw_only=True)
class Forbidden(Quiz):
    sides = Competition(red=[0], blue=[1])

    def observe(self, now):
        return super().observe(now) | {"allowed": fields.action_mask(self.to_all(jnp.arange(5) != 3))}


@pytest.mark.slow
def test_a_fixed_actor_s_masked_action_stops_training_at_once_and_is_blamed_in_a_match():
    env, cheat = Env(Forbidden(), World(barrier="none", kernel="jax")), covey.actor(lambda view: jnp.array([3]))
    with pytest.raises(Diverged, match="fixed side"):
        Training(env, NetSettings(name="mlp", width=4), small("ippo"), {0: None}, 1, {"red": cheat}).advance()
    with pytest.raises(covey.CoveyError, match="match blue=idle, red=lambda"):
        covey.evaluate(covey.Sides(red=cheat, blue="idle").on(env), episodes=2)


def test_a_side_may_be_called_self():
    assert list(Competition(self=[0], other=[1]).rows(2)) == ["self", "other"]
    assert covey.Sides(self="idle")["self"].name == "idle"


def test_a_sweep_explains_that_a_side_cannot_be_a_file(tmp_path):
    Path(tmp_path, "grid.toml").write_text('task.name = "tag"\nrun.sides = ["prey=flee.py"]')
    with pytest.raises(covey.CoveyError, match="covey train --side"):
        covey.sweep(tmp_path / "grid.toml", tmp_path / "runs")
