"""Recorded episodes, each episode's scores, and paired differences."""

import json
import subprocess
import sys
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from scipy import stats
from support import TINY, Quiz, covey_here, untrained

import covey
from covey.env import Env
from covey.evaluation import recording
from covey.evaluation.statistics import paired_difference
from covey.sim.world import World


@dataclass(frozen=True, kw_only=True)
class Metered(Quiz):
    may_end: bool = True

    def signals(self, now):
        return {"fuel": now.state["time"] * (1 + np.arange(self.robots)), "state": now.positions}


@pytest.fixture(scope="module")
def policy():
    return untrained(Env(Metered(), World(barrier="none")), width=4)


@pytest.fixture(scope="module")
def recorded(policy):
    return covey.record(policy, episodes=260, seed=4)


def assert_replays(env, recorded, episodes):
    for episode in episodes:
        state, step = env.reset(jax.random.wrap_key_data(recorded["keys"][episode]))
        for time in range(recorded["lengths"][episode]):
            np.testing.assert_allclose(state.now.poses, recorded["poses"][episode, time], atol=1e-5)
            for name, values in env.layout.split(step.observation).items():
                np.testing.assert_allclose(values, recorded[f"observations.{name}"][episode, time], atol=1e-5)
            state, step = env.step(state, recorded["actions"][episode, time])
            np.testing.assert_allclose(step.reward, recorded["rewards"][episode, time], atol=1e-5)
            assert (step.terminated, step.truncated) == tuple(
                recorded[x][episode, time] for x in ("terminated", "truncated")
            )
        assert step.terminated or step.truncated
        np.testing.assert_allclose(state.now.poses, recorded["final_poses"][episode], atol=1e-5)


def test_replaying_the_actions_gives_the_recording(policy, recorded):
    assert_replays(policy.env, recorded, [0, 1, 2, 249, 250, 259])


def test_the_returns_are_the_evaluation_s(policy, recorded):
    evaluation = covey.evaluate(policy, episodes=260, seed=4)
    assert recorded.evaluation == evaluation
    np.testing.assert_array_equal(recorded["returns"], evaluation.per_episode["return"])
    np.testing.assert_array_equal(recorded["rewards"].mean(axis=2).sum(axis=1), recorded["returns"])
    np.testing.assert_array_equal(recorded["signals.fuel"].sum(axis=1).mean(axis=1), evaluation.per_episode["fuel"])
    assert evaluation.metrics["fuel"].mean == pytest.approx(recorded["metrics.fuel"].mean())


def test_an_episode_that_ends_early_is_padded_with_zeros(recorded):
    assert set(recorded["lengths"]) == {3, 6}
    np.testing.assert_array_equal(recorded["played"], np.arange(6) < recorded["lengths"][:, None])
    assert not any(x[~recorded["played"]].any() for x in recorded.values() if x.shape[:2] == (260, 6))
    np.testing.assert_array_equal(recorded["final_observations.time"][:, 0], recorded["lengths"])


def test_small_chunks_give_the_same_file_which_numpy_alone_reads(policy, recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_BYTES", 40_000)  # four time steps and then two, or so
    covey.record(policy, tmp_path / "some.npz", episodes=260, seed=4)
    with np.load(tmp_path / "some.npz", allow_pickle=False) as stored:
        assert set(stored) == set(recorded) and all(np.array_equal(stored[x], recorded[x]) for x in stored)
    assert [x.name for x in tmp_path.iterdir()] == ["some.npz"]


def test_the_table_has_a_row_for_each_robot_at_each_time_step_that_was_played(recorded):
    table = recorded.to_pandas()
    assert len(table) == 2 * recorded["lengths"].sum() and not table.duplicated(["episode", "step", "robot"]).any()
    np.testing.assert_array_equal(table.groupby("episode")["reward"].sum() / 2, recorded["returns"])
    np.testing.assert_array_equal(table["signals.fuel"], (table["step"] + 1) * (table["robot"] + 1))
    np.testing.assert_array_equal(table["observations.time"], table["step"])
    np.testing.assert_array_equal(table["reward"], table["action"] == table["observations.secret"])
    assert (table["terminated"] | table["truncated"]).sum() == 2 * 260 and "signals.state.1" in table
    assert "observations.time" not in recorded.to_pandas(observations=False)


def test_sampled_actions_follow_the_policy_s_distribution(policy, recorded):
    sampled = covey.record(policy, episodes=2000, seed=4, sample=True)
    seen = {name: sampled[f"observations.{name}"][:, 0] for name in ("time", "secret")}
    output = jax.vmap(policy.forward, (None, 0))(policy.start(), policy.env.layout.join(seen))
    expected = np.asarray(jax.nn.softmax(output.scores), float).reshape(-1, 5).sum(axis=0)
    assert (
        stats.chisquare(np.bincount(sampled["actions"][:, 0].ravel()), expected * 4000 / expected.sum()).pvalue > 0.01
    )
    assert sampled.evaluation == covey.evaluate(policy, episodes=2000, seed=4, sample=True)
    np.testing.assert_array_equal(sampled["keys"][:260], recorded["keys"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("warehouse", {"settings": {"world.preset": "moderate"}}),
        ("crowd", {"sample": True}),
        ("tag", {"sample": True, "sides": {"prey": "random"}}),
        ("foraging", {"expert": True}),
    ],
)
@pytest.mark.slow
def test_any_actor_is_recorded_as_it_is_scored(name, options):
    recorded, evaluation = covey.record(name, episodes=20, **options), covey.evaluate(name, episodes=20, **options)
    assert recorded.evaluation == evaluation
    table = recorded.to_pandas()
    assert ("action.1" in table, "side" in table) == (name == "crowd", name == "tag")
    if name == "tag":
        assert list(table["side"][:3]) == ["predators", "predators", "prey"]
    if name == "foraging":
        assert_replays(covey.make(name), recorded, range(3))


@pytest.mark.slow
def test_the_command_records_and_scores(tmp_path):
    done = covey_here("eval", "navigation", "--episodes", 3, "--record", tmp_path / "new" / "a.npz", "--json")
    recorded = covey.Episodes(tmp_path / "new" / "a.npz")
    assert json.loads(done.stdout)["return"]["mean"] == pytest.approx(recorded["returns"].mean())
    assert recorded["poses"].shape == (3, 101, 3, 3) and recorded["task"] == "navigation"


@pytest.mark.slow
def test_memory_does_not_grow_with_a_million_time_steps(tmp_path):
    def peak(episodes, horizon):
        script = (
            f"import covey, resource; covey.record('warehouse', 'a.npz', actor='idle', episodes={episodes}, "
            f"settings={{'task.horizon': {horizon}}}); print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
        )
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) * 1024

    few, million = peak(250, 400), peak(250, 4000)
    assert million - few < (tmp_path / "a.npz").stat().st_size / 4


def test_bad_input_is_refused_and_loses_nothing(policy, tmp_path, monkeypatch):
    (kept := tmp_path / "kept.npz").write_text("mine")
    for call, cause in [
        (lambda: covey.record(policy, tmp_path / "a.csv"), r"must end in \.npz"),
        (lambda: covey.record(policy, kept, episodes=0), "The number of episodes"),
        (lambda: covey.record("navigation", kept, actor="idle", sample=True), "idle is scripted"),
        (lambda: covey.Episodes(kept), "is not a recording"),
        (lambda: covey.Episodes(tmp_path / "none.npz"), "Cannot read"),
    ]:
        with pytest.raises(covey.CoveyError, match=cause):
            call()
    monkeypatch.setattr("shutil.disk_usage", lambda folder: type("Usage", (), {"free": 1000}))
    with pytest.raises(covey.CoveyError, match="GB is free"):
        covey.record(policy, kept)
    assert kept.read_text() == "mine" and list(tmp_path.iterdir()) == [kept]


@pytest.mark.slow
def test_a_run_keeps_each_episode_s_scores_and_those_of_its_trials(tmp_path, unshown):
    run = covey.train("navigation", settings=TINY | {"run.trials": ["task.horizon=2"]}, out=tmp_path / "run")
    for stored, settings in [(run.evaluation, {}), (run.trials["task.horizon=2"], {"task.horizon": 2})]:
        again = covey.evaluate(run, episodes=2, settings=settings).per_episode
        assert stored.per_episode.keys() == again.keys() and all(
            np.array_equal(stored.per_episode[x], again[x]) for x in again
        )


def test_with_one_seed_each_the_paired_difference_is_a_paired_t_test():
    first = (rng := np.random.default_rng(0)).normal(size=(1, 30))
    second = first + rng.normal(0.1, 0.2, size=(1, 30))
    mean, interval = paired_difference(first, second)
    assert interval == pytest.approx(tuple(stats.ttest_rel(first[0], second[0]).confidence_interval()))
    assert mean == pytest.approx(first.mean() - second.mean())
    assert paired_difference(first, first) == (0, (0, 0)) and paired_difference(first[:, :1], second[:, :1])[1] is None


def test_the_interval_covers_the_true_difference_of_methods_whose_seeds_vary():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        luck = rng.normal(0, 5, 40)
        first, second = (x + luck + rng.normal(0, 0.3, (n, 1)) + rng.normal(size=(n, 40)) for x, n in [(1, 3), (0, 5)])
        low, high = paired_difference(first, second).interval
        covered += low < 1 < high
    assert 930 <= covered <= 990
