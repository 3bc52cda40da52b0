"""A user's algorithm or network: its mistakes, its stored file, and its entry points."""

import re
import sys

import jax
import numpy as np
import pytest
from support import ROOT, TINY, Interruption, as_flags, covey_here, interrupt_at, weights_and_log

import covey
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.nets.policy import Policy

pytestmark = pytest.mark.usefixtures("new_process")

LOSS = 'return loss, {"value_loss": loss, "value": value.mean()}'
COLLECT = "return q_batch(run_rollout(params.policy, explore=epsilon_greedy(epsilon, hold=8)))"


@pytest.fixture
def copy(tmp_path):
    def edited(example, old="", new=""):
        text = (ROOT / "examples" / example).read_text(encoding="utf-8")
        assert old in text
        (path := tmp_path / example).write_text(text.replace(old, new, 1), encoding="utf-8")
        return path

    return edited


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), start=1) if text in line)


@pytest.mark.parametrize(
    ("old", "new", "cause", "line"),
    [
        ("def buffer(", "def bufer(", "MyVDN lacks buffer", "class MyVDN"),
        ('"my-vdn"', '"My VDN"', "needs a line such as name", "class MyVDN"),
        ("gamma: float =", "gamma =", "gamma needs a type and a default", "class MyVDN"),
        ("return Params(policy)", "return policy", r"init must return Params", "return policy"),
        ("return Replay(", "return dict(", "buffer must return OnPolicy", "return dict("),
        ("** 2).mean()", "** 2).mean(axis=0)", "loss must return a scalar for the loss", "return loss"),
        (LOSS, "return loss", "return the loss and a dict", "return loss"),
        ('"value": value.mean()', '"value": value', "a scalar for value", "return loss"),
        ('"value":', '"foraged":', "log 'foraged' under", "return loss"),
        (COLLECT, "return run_rollout(params.policy).reward.sum(axis=1)", "collect must return arrays", "return run_"),
        (COLLECT, "return epsilon", "call run_rollout once", "return epsilon"),
        (COLLECT, "return [run_rollout(params.policy) for _ in 'ab']", "calls it 2 times", "return [run_"),
        ("batch.team_reward", "batch.team_rewards", "team_rewards", "team_rewards"),
        ("        return loss,", "        if loss > 1: loss = 1\n        return loss,", "jnp.where", "if loss"),
    ],
)
def test_a_wrong_algorithm_is_told_the_cause_and_its_line(copy, old, new, cause, line, tmp_path):
    path = copy("own_algorithm.py", old, new)
    with pytest.raises(covey.CoveyError, match=cause) as raised:
        covey.train("foraging", algo=path, settings=TINY, out=tmp_path / "run")
    assert f"{path}, line {line_of(path, line)}" in str(raised.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause", "line"),
    [
        ("def scores(", "def score(", "Attention lacks scores", "class Attention"),
        ("self.head(hidden)", "self.head(hidden)[:2]", "scores must return one array of 5", "self.head(hidden)"),
        ('fields["pose"]', 'fields["poses"]', "poses", '"poses"'),
    ],
)
def test_a_wrong_network_is_told_the_cause_and_its_line(copy, old, new, cause, line):
    path = copy("attention.py", old, new)
    done = covey_here("check", "foraging", "--net", path)
    assert done.returncode == 2 and re.search(cause, said := " ".join(done.stderr.split()))
    assert f"line {line_of(path, line)}" in said


@pytest.mark.slow
def test_check_finds_a_loss_that_trains_nothing(copy):
    path = copy("own_algorithm.py", "q_values(params.policy", "q_values(context.target_params.policy")
    with pytest.raises(covey.CoveyError, match="left the policy's weights as they were"):
        covey.check("navigation", algo=path, settings=TINY)


def test_its_fields_are_settings_and_its_defaults_outrank_a_recipe_s(copy):
    registry, keys = REGISTRY.open_all({"algo.name": copy("own_algorithm.py"), "algo.q_lambda": 0.25})
    algo = resolve(registry, "foraging", None, keys).algo
    assert (algo.q_lambda, algo.rollout, algo.relative_bonus) == (0.25, 51, 1.5)
    with pytest.raises(covey.CoveyError, match=r"algo\.q_lambda"):
        resolve(registry, "foraging", None, keys, {"algo.q_lambda": "high"})


def test_a_network_reads_each_team_mate_s_row_in_a_team_of_any_size(copy):
    registry, keys = REGISTRY.open_all({"net.name": copy("attention.py")})
    settings = resolve(registry, "warehouse", None, keys)
    policy = Policy.create(np.random.default_rng(0), settings.env, settings.net).on(covey.make("warehouse", robots=6))
    layout, observation = policy.env.layout, policy.env.reset(jax.random.key(0))[1].observation

    def scores(change):
        parts = layout.split(np.asarray(observation))
        return policy.forward(policy.start(), layout.join(parts | {"mates": change(parts["mates"])})).scores

    np.testing.assert_allclose(scores(lambda rows: rows[:, ::-1]), scores(lambda rows: rows), atol=1e-6)
    assert (
        np.abs(scores(lambda rows: rows + 0.5 * (np.arange(5) == 4)[:, None]) - scores(lambda rows: rows)).max() > 1e-4
    )


@pytest.mark.slow
def test_a_run_outlives_both_files_resumes_exactly_and_runs_them_only_on_the_user_s_word(copy, tmp_path, new_process):
    algo, net, cut = copy("own_algorithm.py"), copy("attention.py"), tmp_path / "cut"
    settings = TINY | {"net": {"width": 4}, "run.checkpoint_seconds": 0}
    done = covey_here(
        "train", "foraging", "--algo", algo, "--net", net, *as_flags(settings), "--out", tmp_path / "whole"
    )
    assert done.returncode == 0 and (tmp_path / "whole" / "experiment.py").exists(), done.stderr
    with pytest.raises(Interruption):
        covey.train("foraging", algo=algo, net=net, settings=settings, out=cut, progress=interrupt_at(240))
    assert (cut / "algorithm.py").read_bytes() == algo.read_bytes()
    algo.unlink(), net.unlink(), new_process()

    for command in ("resume", "eval"):
        refused = covey_here(command, cut)
        assert refused.returncode == 2 and "--trust" in refused.stderr and not REGISTRY.modules
    assert weights_and_log(covey.resume(cut, trust=True)) == weights_and_log(tmp_path / "whole")


def test_a_settings_file_cannot_name_code_to_run(copy, tmp_path):
    (config := tmp_path / "settings.toml").write_text(f"algo.name = '{copy('own_algorithm.py')}'")
    with pytest.raises(covey.CoveyError, match="cannot name code to run"):
        covey.train("foraging", config=config)
    assert not REGISTRY.modules


def test_an_installed_package_adds_both(copy, tmp_path, monkeypatch):
    copy("own_algorithm.py"), copy("attention.py"), (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[covey.algorithms]\nmy-vdn = own_algorithm:MyVDN\n[covey.networks]\nattention = attention:Attention\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings = resolve(REGISTRY, "foraging", None, {"algo.name": "my-vdn", "net.name": "attention"})
    assert type(settings.algo) is sys.modules.pop("own_algorithm").MyVDN
    assert settings.net.user_network.user_class is sys.modules.pop("attention").Attention
