"""The examples with messages, constraints and gradients, as a user's files, and the mistakes that such files have."""

import runpy

import pytest
from support import ROOT, TINY, Interruption, interrupt_at, weights_and_log

import covey
from covey.api.process import REGISTRY
from covey.config.keys import dotted
from covey.config.resolution import resolve
from covey.nets.policy import Policy
from covey.sweeps.space import space_of

pytestmark = pytest.mark.usefixtures("new_process")

EXAMPLES = ROOT / "examples"
FILES = {"task": "hazard.py", "net": "talker.py", "algo": "constrained.py"}
BRIEF = {key: x for key, x in dotted(TINY).items() if key != "net.name"}
SIGNALS = 'return {"cost": self.cost(now),'
MESSAGE = "return jnp.tanh(self.sender(hidden))"
STATE = "return jnp.maximum(context.state + self.multiplier_rate * excess, 0)"


def edited(folder, kind="task", old="", new=""):
    paths = {own: folder / name for own, name in FILES.items()}
    for own, path in paths.items():
        text = (EXAMPLES / path.name).read_text(encoding="utf-8")
        assert own != kind or old in text
        path.write_text(text.replace(old, new, 1) if own == kind else text, encoding="utf-8")
    return paths


def test_the_examples_are_short_and_use_only_public_names():
    for name in ("talker.py", "constrained.py"):
        lines = (EXAMPLES / name).read_text(encoding="utf-8").splitlines()
        (package, names), *others = [
            x.removeprefix("from covey.").split(" import ") for x in lines if "from covey" in x
        ]
        assert len(lines) < 60 and not others and set(names.split(", ")) <= set(getattr(covey, package).__all__)


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause", "line"),
    [
        ("task", SIGNALS, 'return {"cost": self.cost(now)[:1],', r"'cost' must be a scalar, or .* \[2, ", '"cost"'),
        ("task", SIGNALS, 'return {"visits": 0,', "'visits' is logged, and a metric", '"visits": 0'),
        ("task", SIGNALS, 'return {"a cost": 0,', "needs a name of letters", '"a cost"'),
        ("task", SIGNALS, "return [self.cost(now)] or {", "must return a dict", "return [self"),
        ("task", "def signals", "signals = 2\n\n    def other", "signals must be a method", "class Hazard"),
        ("net", MESSAGE, "return hidden", r"message must return one array of 8 .*message_size", "return hidden"),
        (
            "net",
            "edge_width: int",
            "depth: int = 2\n    edge_width: int",
            r"net\.depth is one of Covey's",
            "class Talk",
        ),
        ("algo", STATE, "return jnp.zeros(2)", r"keep the shapes and types", "jnp.zeros(2)"),
        ("algo", "def init_state", "def first_state", "have a first state", STATE),
        ("algo", 'signals["cost"]', 'signals["costs"]', "costs", '"costs"'),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("task", SIGNALS, 'return {"cost": jnp.log(now.state.visits - 1),', "signal 'cost' is NaN", '"cost"'),
                ("task", '"state": now.state.goals}', '"state": now.state.goals / 0}', "'state' is NaN", '"state"'),
                ("net", MESSAGE, "return jnp.log(self.sender(hidden))", "the message is NaN", "jnp.log"),
                ("algo", STATE, 'return logged["cost"]', "state is NaN.* no episode ends", 'return logged["cost"]'),
            ]
        ),
    ],
)
def test_a_mistake_is_told_its_cause_and_its_line(kind, old, new, cause, line, tmp_path):
    paths = edited(tmp_path, kind, old, new)
    with pytest.raises(covey.CoveyError, match=cause) as raised:
        covey.train(**paths, settings=BRIEF, out=tmp_path / "run")
    number = next(x for x, text in enumerate(paths[kind].read_text().splitlines(), start=1) if line in text)
    assert f"{paths[kind]}, line {number}" in str(raised.value)


@pytest.mark.parametrize("job", [covey.check, covey.evaluate, covey.record])
@pytest.mark.slow
def test_every_job_names_the_line_of_a_signal_that_is_not_finite(job, tmp_path):
    task = edited(tmp_path, "task", SIGNALS, 'return {"cost": jnp.log(now.state.visits - 1),')["task"]
    with pytest.raises(covey.CoveyError, match=r"hazard\.py, line \d+: the signal 'cost' is NaN"):
        job(task, settings={"task.horizon": 2}, **{} if job is covey.check else {"actor": "idle", "episodes": 1})


def test_a_network_s_own_setting_is_checked_stored_and_searched(tmp_path):
    annotated = "edge_width: __import__('typing').Annotated[int, __import__('covey').Choice(4, 8)]"
    registry, keys = REGISTRY.open_all({"net.name": edited(tmp_path, "net", "edge_width: int", annotated)["net"]})
    settings = resolve(registry, "foraging", None, keys | {"net.edge_width": 6})
    policy = Policy.blank(settings.env, settings.net)
    assert policy.network.weights.edge.weight.shape == (6, 10) and "edge_width = 6" in settings.as_toml()
    assert space_of(settings, (), {})["net.edge_width"] == covey.Choice(4, 8)
    for wrong, cause in [({"net.edge_width": "wide"}, "a whole number"), ({"net.edge_widht": 6}, "net.edge_width")]:
        with pytest.raises(covey.CoveyError, match=cause):
            resolve(registry, "foraging", None, keys | wrong)


def test_a_network_may_not_overwrite_its_setting(tmp_path):
    net = edited(tmp_path, "net", "        self.edge =", "        self.edge_width = 32\n        self.edge =")["net"]
    with pytest.raises(covey.CoveyError, match="overwrites its setting edge_width"):
        covey.check("foraging", net=net, settings={"net.edge_width": 6})


@pytest.mark.parametrize("algo", [EXAMPLES / "constrained.py", "ppo-lagrangian"], ids=["own", "built-in"])
@pytest.mark.slow
def test_they_train_resume_and_export(algo, tmp_path, new_process):
    files = {"task": EXAMPLES / "hazard.py", "net": EXAMPLES / "talker.py", "algo": algo}
    limit = {"algo.cost_limit" if algo == "ppo-lagrangian" else "algo.limit": 0.01, "task.radius": 1.5}
    settings = BRIEF | limit | {"net.edge_width": 6, "world.message_loss": 0.3, "run.checkpoint_seconds": 0}
    whole = covey.train(**files, settings=settings, out=tmp_path / "whole")
    with pytest.raises(Interruption):
        covey.train(**files, settings=settings, out=tmp_path / "cut", progress=interrupt_at(5 * 48))
    new_process()
    assert weights_and_log(covey.resume(tmp_path / "cut", trust=True)) == weights_and_log(whole)
    assert whole.not_exported is None and whole.history()["multiplier"][-1] > whole.history()["multiplier"][0]
    assert whole.evaluation.metrics["cost"].mean > 0 and "cost" in covey.export(whole, tmp_path / "x.py").figures


@pytest.mark.slow
def test_they_sweep_and_the_report_has_their_signals_and_their_paired_difference(tmp_path):
    edited(tmp_path)
    (tmp_path / "grid.toml").write_text(
        'task = { name = "hazard.py", robots = 2, horizon = 5 }\n'
        'net = { name = "talker.py", width = 4, edge_width = [2, 3] }\n'
        'algo = { name = "constrained.py", envs = 16, rollout = 3 }\n'
        "run = { steps = 96, eval_episodes = 4, eval_every = 0 }\n"
    )
    swept = covey.sweep(tmp_path / "grid.toml", tmp_path / "runs")
    assert len(swept.trained) == 2 and not swept.failed
    page = covey.report(swept, tmp_path / "report.html", trust=True).read_text(encoding="utf-8")
    assert all(x in page for x in ("Mean cost", "net.edge_width=3", "Difference [95%]"))


@pytest.mark.slow
def test_the_constrained_example_learns_to_keep_to_its_limit(tmp_path, unshown):
    settings = {"algo.limit": 3, "run.eval_episodes": 1000}
    run = covey.train(
        EXAMPLES / "hazard.py", algo=EXAMPLES / "constrained.py", steps=1.5e6, settings=settings, out=tmp_path / "run"
    )
    assert run.evaluation.metrics["cost"].mean < 4 and run.evaluation.metrics["visits"].mean > 3


@pytest.mark.slow
def test_gradients_through_the_simulator_learn_navigation(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "through_the_simulator.py"), run_name="__main__")
    assert (
        float(capsys.readouterr().out.split("Success: ")[1].split()[0]) > 0.8 and (tmp_path / "experiment.py").exists()
    )
