"""Competing teams: matches, training against fixed actors, and self-play."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    DATA,
    TINY,
    UNCONSTRAINED,
    Interruption,
    Quiz,
    covey_here,
    interrupt_at,
    small,
    untrained,
    weights_and_log,
)

import covey
from covey.algorithms.opponents import CURRENT, Opponents
from covey.algorithms.rollout import Rollout, reset_envs
from covey.config.keys import dotted
from covey.env import Env
from covey.env.side import Side
from covey.evaluation.matches import round_robin
from covey.evaluation.scoring import score
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.sim.world import World
from covey.tasks import Competition
from covey.training.loop import Training

pytestmark = pytest.mark.usefixtures("unshown")

BRIEF = dotted(TINY) | {"task.robots": 3, "net.name": "rnn", "run.pool": 3, "run.checkpoint_seconds": 0}
NET = NetSettings(name="mlp", width=16)
ALWAYS_UP = "import covey, jax.numpy as jnp\nup = covey.actor(lambda view: jnp.ones(1, int))\n"


@dataclass(frozen=True, kw_only=True)
class Duel(Quiz):
    """A side earns its share of right answers less the other's, so the rewards of all four robots add up to 0."""

    name = "duel"
    sides = Competition(red=[0, 2], blue=[3, 1])
    robots: int = 4

    def advance(self, now, actions, key):
        now, right = super().advance(now, actions, key)
        lead = right[::2].mean() - right[1::2].mean()
        return now, lead * jnp.array([1, -1, 1, -1])


@dataclass(frozen=True, kw_only=True)
class Guess(Duel):
    """Blue wins by playing red's action."""

    sides = Competition(red=[0], blue=[1])
    robots: int = 2

    def advance(self, now, actions, key):
        return Quiz.advance(self, now, actions, key)[0], (actions[0] == actions[1]) * jnp.array([-1.0, 1.0])


def arena(task=Duel):
    return Env(task(), World(barrier="none", kernel="jax"))


def trained(env, algo, updates, **more):
    training = Training(env, NET, algo, {0: None}, updates * algo.envs * algo.rollout, **more)
    while training.done < training.updates:
        training.advance()
    return training


@pytest.fixture(scope="module")
def self_play(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("covey.api.train._try", lambda run: None)
        return covey.train("tag", settings=BRIEF, out=tmp_path_factory.mktemp("sides") / "self-play")


def test_each_actor_sees_and_moves_only_its_own_robots_and_has_its_own_return():
    knowing = covey.actor(lambda view: view.observation["secret"].astype(int))
    wrong = covey.actor(lambda view: (view.observation["secret"].astype(int) + 1) % 5)
    metrics = covey.evaluate(covey.Sides(red=wrong, blue=knowing).on(arena()), episodes=4).metrics
    assert {name: mean for name, (mean, _) in metrics.items()} == {"right": 0.5, "red_return": -6, "blue_return": 6}


def test_a_side_is_not_shown_the_state_because_another_is_privileged():
    def peek(view):
        assert view.state is None
        return jnp.zeros(2, int)

    match = covey.Sides(red="expert", blue=covey.actor(peek)).on(arena())
    assert match.privileged
    assert covey.evaluate(match, episodes=50).metrics["red_return"].mean > 4


def test_the_table_of_matches_has_the_worked_returns():
    players = {"expert": [{"red": "expert", "blue": "expert"}], "idle": [{"blue": "idle"}]}
    table = round_robin(arena(), players, 250)
    assert list(table) == [("expert", "expert"), ("expert", "idle")]
    assert table["expert", "expert"]["red_return"].mean == 0
    mean, sem = table["expert", "idle"]["red_return"]
    assert mean == pytest.approx(6 * 4 / 5, abs=3 * sem)  # idle is right about one secret in five


def test_half_of_the_opponents_are_the_newest_and_none_is_from_an_unfilled_entry():
    opponents, keys = Opponents({}, {"red": jnp.arange(8)}, newest=3), jax.random.split(jax.random.key(0), 2000)
    redrawn = jax.vmap(lambda key: opponents.redrawn(key, opponents.first(64), jnp.ones(64, bool)))(keys)
    drawn = redrawn.actors["red"][..., CURRENT]
    assert np.bincount(drawn.ravel()) / drawn.size == pytest.approx([1 / 8, 1 / 8, 1 / 8, 5 / 8], abs=0.02)


@dataclass(frozen=True, kw_only=True)
class Witness(Guess):
    """Red is paid the number of blue's action. Half of the episodes end early."""

    horizon: int = 7
    may_end: bool = True

    def advance(self, now, actions, key):
        return Quiz.advance(self, now, actions, key)[0], actions[1] * jnp.array([1.0, -1.0])


def test_an_episode_keeps_its_opponent_across_rollouts_though_the_pool_changes():
    red, blue = (untrained(Side(arena(Witness), x), name="mlp", width=4, features="raw") for x in ("red", "blue"))

    def opponents(moves):
        """Each entry of the pool always plays one move."""
        pool = jax.tree.map(lambda x: jnp.zeros((len(moves), *x.shape)), blue)
        pool = eqx.tree_at(lambda x: x.network.decoder.output.bias, pool, jax.nn.one_hot(moves, 5))
        return Opponents({}, {"blue": pool}, newest=len(moves) - 1)

    def play(runner, update):
        rollout = Rollout(runner, jax.random.key(update), 2, opponents=opponents((jnp.arange(2) + update // 2) % 5))
        steps = rollout(red)
        return rollout.runner, (steps.first, steps.reward[..., 0])

    runner = reset_envs(red, jax.random.key(0), 16, opponents(jnp.arange(2)))
    first, move = (np.concatenate(x) for x in jax.lax.scan(play, runner, jnp.arange(30))[1])
    changed = np.diff(move, axis=0) != 0
    assert not changed[~first[1:]].any()
    assert changed[first[1:]].mean() > 0.5 and set(move.ravel()) == set(range(5))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, cls in UNCONSTRAINED.items() if not cls.continuous_only])
def test_every_algorithm_learns_by_side_though_the_rewards_cancel(name):
    training = trained(arena(), small(name), 120, pool=4)
    (last,), ((first, *_),) = training.policies(), training.earlier()
    assert score(last.on(arena()), 100, 0).metrics["right"].mean > 0.9
    assert not np.array_equal(jax.tree.leaves(first)[0], jax.tree.leaves(last)[0])


@pytest.mark.slow
def test_a_side_learns_the_best_response_to_a_fixed_actor():
    red = covey.actor(lambda view: jnp.array([3]))
    (learnt,) = trained(arena(Guess), small("ippo"), 30, fixed={"red": red}).policies()
    assert list(learnt.actors) == ["blue"]
    assert score(covey.Sides(red=red, blue=learnt).on(arena(Guess)), 20, 0).metrics["blue_return"].mean == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "updates", "kept_after"),
    [
        (small("ippo"), 8, [2, 4, 6]),
        (small("ippo"), 4, [1, 2, 3]),
        (small("ippo"), 3, [1, 2]),
        (small("ippo"), 1, []),
        (small("vdn", warm_up=3), 8, [3, 4, 6]),
    ],
)
def test_the_pool_holds_the_weights_at_the_end_of_each_stretch_and_never_untrained_ones(algo, updates, kept_after):
    training = Training(arena(), NET, algo, {0: None}, updates * algo.envs * algo.rollout, pool=4)
    seen = training.policies()
    while training.done < training.updates:
        training.advance()
        seen += training.policies()
    for kept, update in zip(training.earlier()[0], kept_after, strict=True):
        jax.tree.map(assert_array_equal, kept, seen[update])
        assert not np.array_equal(jax.tree.leaves(kept)[0], jax.tree.leaves(seen[0])[0])


@pytest.mark.slow
def test_a_self_play_run_loads_with_its_pool_and_resumes_exactly(self_play, tmp_path):
    assert sorted(path.name for path in (self_play.path / "pool").iterdir()) == ["1", "2"]
    assert covey.evaluate(self_play, episodes=2) == self_play.evaluation
    assert isinstance(covey.load(self_play.path / "pool" / "1")["prey"], Policy)
    with pytest.raises(Interruption):
        covey.train("tag", settings=BRIEF, out=tmp_path / "cut", progress=interrupt_at(5 * 48))
    assert set(covey.load(tmp_path / "cut").actors) == {"predators", "prey"}
    assert weights_and_log(covey.resume(tmp_path / "cut")) == weights_and_log(self_play)


@pytest.mark.slow
def test_a_run_keeps_its_own_copy_of_a_stored_opponent(self_play, tmp_path):
    opponent = shutil.copytree(self_play.path, tmp_path / "opponent")
    settings = BRIEF | {"net.name": "mlp"}
    with pytest.raises(Interruption):
        covey.train("tag", settings=settings, sides={"prey": opponent}, out=tmp_path / "run", progress=interrupt_at(96))
    shutil.rmtree(opponent)
    run = covey.resume(tmp_path / "run")
    jax.tree.map(assert_array_equal, covey.load(run)["prey"].network, self_play.policy["prey"].network)
    assert run.policy["predators"].settings.name == "mlp"
    assert not (run.path / "pool").exists()
    trained_weights = run.policy["predators"].parameters
    assert run.evaluation.parameters == covey.evaluate(run, episodes=2).parameters == trained_weights


@pytest.mark.slow
def test_a_stored_self_play_checkpoint_resumes_against_trained_opponents(tmp_path):
    run = shutil.copytree(DATA / "format-3-self-play", tmp_path / "run")
    stored = covey.load(run)
    covey.resume(run, progress=(log := []).append)
    assert [update.steps for update in log] == [12]
    # The stored pool's first two entries were untrained.
    for side in stored.actors:
        jax.tree.map(assert_array_equal, covey.load(run / "pool" / "1")[side].network, stored[side].network)


@pytest.mark.slow
def test_training_starts_from_each_side_s_weights(self_play, tmp_path):
    still = {key: x for key, x in BRIEF.items() if not key.startswith("net.")} | {"algo.learning_rate": 1e-12}
    run = covey.train(start=self_play, settings=still, sides={"predators": "expert"}, out=tmp_path / "run")
    pairs = zip(*(jax.tree.leaves(x.policy["prey"]) for x in (run, self_play)), strict=True)
    assert all(np.allclose(new, old, atol=1e-8) for new, old in pairs)
    with pytest.raises(covey.CoveyError, match="no weights for the side predators"):
        covey.train(start=run, settings=still, out=tmp_path / "both")


@pytest.mark.slow
def test_an_opponent_s_code_runs_only_when_it_is_trusted(tmp_path, new_process):
    (tmp_path / "up.py").write_text(ALWAYS_UP)
    run = covey.train("tag", settings=BRIEF, sides={"prey": tmp_path / "up.py"}, out=tmp_path / "run")
    new_process()
    with pytest.raises(covey.CoveyError, match="--trust"):
        covey.load(run)
    assert covey.load(run, trust=True)["prey"].name == "up"
    with pytest.raises(covey.CoveyError, match="Python file"):
        covey.train("tag", config=run.path / "settings.toml", out=tmp_path / "again")


@pytest.mark.slow
def test_the_command_line_plays_and_exports_a_match(self_play, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sides = ["--side", f"prey={self_play.path}", "--side", "predators=expert"]
    metrics = json.loads(covey_here("eval", "tag", *sides, "--episodes", 20, "--json").stdout)["metrics"]
    assert metrics["caught"]["mean"] > 0.5
    assert metrics["prey_return"]["mean"] == pytest.approx(-metrics["predators_return"]["mean"])
    assert covey_here("export", "tag", *sides, "--set", "task.horizon=4").returncode == 0
    assert "prey_return" in Path("experiment.py").read_text()


@pytest.mark.slow
def test_a_sweep_trains_against_each_opponent(self_play, tmp_path):
    lines = [f"{key} = {json.dumps(value)}" for key, value in BRIEF.items()]
    sides = json.dumps([["prey=expert"], [f"prey={self_play.path}"]])
    (tmp_path / "grid.toml").write_text("\n".join([*lines, 'task.name = "tag"', f"run.sides = {sides}"]))
    sweep = covey.sweep(tmp_path / "grid.toml", tmp_path / "runs")
    assert sorted(type(covey.load(run)["prey"]).__name__ for run in sweep.trained) == ["Expert", "Policy"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval tag --side pray=expert", "Did you mean 'prey'"),
        ("eval tag --side prey", "SIDE=ACTOR"),
        ("eval tag --side prey=idle --side prey=expert", "given twice"),
        ("eval tag --side prey=foraging", "This policy reads"),
        ("eval foraging --side red=expert", "all cooperate"),
        ("train tag --side prey=idle --side predators=idle", "none would learn"),
        ("train tag --set run.diversity=true", "has sides"),
        ("train tag --set run.training_robots=2", "its size cannot vary"),
    ],
)
def test_bad_input_is_explained(command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = covey_here(*command.split())
    assert done.returncode == 2
    assert message in " ".join(done.stderr.split())
    assert not list(tmp_path.iterdir())


def test_a_match_needs_every_side_and_one_kind_of_action():
    env = covey.make("tag")
    with pytest.raises(covey.CoveyError, match="predators has no actor"):
        covey.Sides(prey="idle").on(env)
    with pytest.raises(covey.CoveyError, match="same kind of actions"):
        covey.Sides(prey=covey.actor(lambda view: jnp.zeros((1, 2)), actions="commands"), predators="idle").on(env)
    with pytest.raises(covey.CoveyError, match="cannot play alone"):
        covey.evaluate(Policy.create(np.random.default_rng(0), Side(env, "prey"), NET))


@pytest.mark.parametrize(
    "sides", [{"a": [0], "b": [0, 1, 2]}, {"a": [0], "b": [1]}, {"a": slice(3)}, {"a": slice(3), "b": []}]
)
def test_sides_must_share_out_the_robots(sides):
    with pytest.raises(covey.CoveyError, match="exactly one"):
        Competition(**sides).rows(3)


@pytest.mark.slow
def test_a_report_has_the_table_of_matches(self_play, tmp_path):
    page = covey.report(self_play, tmp_path / "report.html", actors=["constant"]).read_text(encoding="utf-8")
    assert "<th>Return" not in page and "each side has its own" in page
    table = page.partition("<h2>Matches in tag")[2].partition("</table>")[0]
    assert "predators (rows) against prey (columns)<th>ippo<th>ippo, early<th>constant<th>expert<th>random" in table
    assert f"<tr><td>ippo<td>{self_play.evaluation.metrics['caught'].mean:.2f}" in table


@pytest.mark.slow
def test_check_judges_each_side_against_the_other_s_expert(caplog):
    said = []
    covey.check("tag", progress=said.append)
    assert [line.split(",")[0] for line in said if line.startswith("Scores")] == [
        "Scores (predators_return",
        "Scores (prey_return",
    ]
    assert "hollow" not in caplog.text
