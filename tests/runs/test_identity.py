"""A run is known by the content of what it depends on, and keeps the modules that its file imports."""

import json
import shutil
from dataclasses import dataclass
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from support import EVALUATION, TINY, Interruption, interrupt_at, untrained

import covey
from covey.actors.match import match_of
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.config.validation import values_of
from covey.reporting.comparison import Result, gather
from covey.runs import folder, start, writing
from covey.runs.start import Resolver
from covey.sweeps import pools, worker
from covey.sweeps.grid import plan
from covey.training.loop import Progress

pytestmark = pytest.mark.usefixtures("new_process", "unshown", "at_home")

TASK = """
from dataclasses import dataclass
import numpy as np
from covey.tasks import Navigation
import helpers

@dataclass(frozen=True, kw_only=True)
class Mine(Navigation):
    name, headline = "mine", "total"
    bonus: float = 0.0
    gain: float = 1.0

    def metrics(self, now):
        from lib.offsets import OFFSET
        return {"total": helpers.VALUE + OFFSET + self.bonus + np.loadtxt("number.txt")}
"""
SCORED = {"run.actor": "idle", "run.eval_episodes": 2, "task.horizon": 2}


@pytest.fixture
def at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code" / "lib").mkdir(parents=True)
    files = {"mine": TASK, "helpers": "VALUE = 1", "lib/offsets": "from .base import OFFSET", "lib/base": "OFFSET = 10"}
    for name, text in (files | {"unused": "raise SystemExit"}).items():
        (tmp_path / "code" / f"{name}.py").write_text(text)
    (tmp_path / "number.txt").write_text("100")


@pytest.fixture
def in_this_process(monkeypatch):
    """A sweep's runs, without the seconds that a new process takes."""
    monkeypatch.setattr(pools, "run_item", lambda item, *_: worker._work(json.loads(json.dumps(item)), REGISTRY))


def value(run):
    return json.loads((run / folder.EVALUATION).read_text())["metrics"]["total"]["mean"]


def store(path, seed, task="tag"):
    """A finished run with untrained weights, in the place of any that was there."""
    shutil.rmtree(path, ignore_errors=True)
    settings = resolve(REGISTRY, task, None, {"net": TINY["net"]})
    net = values_of(settings.net)
    match = match_of({name: untrained(side.view, seed, **net) for name, side in settings.own_sides().items()})
    with writing.begin(path, settings) as run:
        writing.finish(run, settings, match, [Progress(1, 1, 1.0, 0, {}, {})], EVALUATION, {})


@pytest.mark.slow
def test_a_run_keeps_the_modules_that_its_file_imports(tmp_path, new_process):
    first = covey.train("code/mine.py", settings=SCORED, out="first").path
    (tmp_path / "code" / "helpers.py").write_text("VALUE = 2")
    second = covey.train("code/mine.py", settings=SCORED, out="second").path
    kept = {x.relative_to(first / "modules" / "task").as_posix() for x in (first / "modules").rglob("*.py")}
    assert kept == {"helpers.py", "lib/offsets.py", "lib/base.py"}
    shutil.rmtree(tmp_path / "code")
    new_process()
    assert covey.evaluate(covey.load(first, trust=True), episodes=2).metrics["total"].mean == value(first) == 111
    with pytest.raises(covey.CoveyError, match=r"task\.py and .*modules.*--trust"):  # though its task.py is the same
        covey.load(second)
    assert covey.evaluate(covey.load(second, trust=True), episodes=2).metrics["total"].mean == 112


def test_a_mistake_in_a_module_is_told_with_its_line(tmp_path):
    (tmp_path / "code" / "helpers.py").write_text("\nVALUE = 1 / 0")
    with pytest.raises(covey.CoveyError, match=r"helpers\.py, line 2.*ZeroDivisionError"):
        covey.make("code/mine.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "then"), [("number.txt", "200", 211), ("code/lib/base.py", "OFFSET = 0", 101)]
)
def test_a_sweep_runs_again_after_an_edit_to_data_or_to_a_module(tmp_path, in_this_process, file, text, then):
    keys = SCORED | {"task.name": "code/mine.py"}
    (grid := tmp_path / "grid.toml").write_text("\n".join(f"{key} = {x!r}" for key, x in keys.items()))
    (first,) = covey.sweep(grid).trained
    assert covey.sweep(grid).skipped == [first]
    (tmp_path / file).write_text(text)
    (second,) = covey.sweep(grid).trained
    assert (value(first), value(second)) == (111, then)
    assert covey.sweep(grid).skipped == [second]
    cells = gather([Result.read(REGISTRY, path) for path in (first, second)])
    assert len({cell.problem for cell in cells}) == 2


@pytest.mark.slow
def test_seeds_against_two_versions_of_an_opponent_are_not_averaged(tmp_path):
    runs = []
    for move in (1, 2):
        (tmp_path / "flee.py").write_text(
            f"import covey, numpy\nflee = covey.actor(lambda view: numpy.full(1, {move}))"
        )
        runs.append(covey.train("tag", settings=SCORED, sides={"prey": "flee.py"}, out=f"run{move}"))
    labels = [cell.method for cell in gather([Result.read(REGISTRY, run.path) for run in runs])]
    assert len(set(labels)) == 2 and all(x.startswith("idle against prey=flee.py, run.sides.prey=") for x in labels)


@pytest.mark.slow
def test_a_run_does_not_resume_on_other_data(tmp_path):
    with pytest.raises(Interruption):
        settings = TINY | {"run.checkpoint_seconds": 0}
        covey.train("code/mine.py", settings=settings, out="run", progress=interrupt_at(96))
    (tmp_path / "number.txt").write_text("200")
    with pytest.raises(covey.CoveyError, match=r"number\.txt has changed since run began"):
        covey.resume("run")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["run.sides = ['prey=other']", "run.start = 'other'"])
def test_a_sweep_runs_again_after_a_run_that_it_names_is_trained_anew(tmp_path, monkeypatch, in_this_process, line):
    def fit(runs, progress):
        for path, settings in runs.items():
            envs = settings.own_sides()
            actor = covey.Sides(**{side: untrained(env, **values_of(settings.net)) for side, env in envs.items()})
            writing.finish(path, settings, actor, [Progress(1, 1, 1.0, 0, {}, {})], EVALUATION, {})

    monkeypatch.setattr("covey.runs.fit.fit", fit)
    (grid := tmp_path / "grid.toml").write_text(f"task.name = 'tag'\n{line}")
    store(tmp_path / "other", 0)
    assert [len(covey.sweep(grid).trained) for _ in range(2)] == [1, 0]
    store(tmp_path / "other", 1)
    assert [len(covey.sweep(grid).trained) for _ in range(2)] == [1, 0]


def test_planning_opens_and_traces_an_opponent_once(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "load", load := Mock(wraps=folder.load))
    monkeypatch.setattr(start, "conform_actor", trace := Mock())
    text = "task.name = 'tag'\nrun.sides = ['prey=tag']\nrun.seed = [0, 1]\nalgo.clip = [0.1, 0.2]"
    (grid := tmp_path / "grid.toml").write_text(text)
    assert (len(plan(REGISTRY, grid)), load.call_count, trace.call_count) == (4, 1, 1)


def test_dask_s_setting_for_its_own_memory_does_not_reach_a_worker(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    assert "MALLOC_TRIM_THRESHOLD_" not in pools._environment(())


def test_an_edited_default_wins_over_the_run_that_training_starts_from(tmp_path):
    store(tmp_path / "run", 0, "code/mine.py")
    (path := tmp_path / "run" / folder.SETTINGS).write_text(path.read_text().replace("gain = 1.0", "gain = 3.0"))
    (tmp_path / "code" / "mine.py").write_text(TASK.replace("bonus: float = 0.0", "bonus: float = 5.0"))
    task = Resolver(REGISTRY, trust=True).resolve("code/mine.py", {}, "run")[0].task
    assert (task.bonus, task.gain) == (5.0, 3.0)


def test_so_does_that_of_a_class_that_is_defined_again(tmp_path):
    def defined(default):
        @dataclass(frozen=True, kw_only=True)
        class Own(covey.tasks.Navigation):
            name = "own"
            bonus: float = default

        return Own

    store(tmp_path / "run", 0, defined(0.0))
    assert Resolver(REGISTRY, trust=False).resolve(defined(5.0), {}, "run")[0].task.bonus == 5.0


@pytest.mark.parametrize(
    "net", [{"name": "cash"}, {"name": "mlp", "features": "raw"}, {"individual": True}, {"name": "graph"}], ids=str
)
@pytest.mark.parametrize("losses", [(0.0, 1e-6), (0.3, 0.0)], ids=["to a lossy radio", "from one"])
@pytest.mark.grid
def test_training_goes_on_with_another_radio_and_the_same_actions_while_every_message_arrives(net, losses):
    policy = untrained(covey.make("foraging", visibility="full", world={"message_loss": losses[0]}), width=8, **net)
    settings, first = Resolver(REGISTRY, trust=False).resolve(None, {"world.message_loss": losses[1]}, policy)
    observation = settings.env.reset(jax.random.key(1))[1].observation
    after, before = (x.forward(x.start(), observation).scores for x in (first, policy.on(settings.env)))
    assert first.trained_in == settings.env
    np.testing.assert_allclose(after, before, atol=1e-4)
