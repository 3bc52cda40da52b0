"""Names that Covey uses are refused in a user's class, and a run that was stored with one keeps its meaning."""

import shutil
from dataclasses import make_dataclass
from pathlib import Path

import jax
import numpy as np
import pytest
from support import DATA, ROOT, TINY

import covey
from covey.api.new import new
from covey.api.process import REGISTRY
from covey.config.registry import ALGORITHM, NETWORK, TASK
from covey.tasks import Benchmark, Competition, VariableTeam

pytestmark = pytest.mark.usefixtures("new_process")

NETWORK_TEXT = """

@covey.register
class {title}(covey.nets.RobotNetwork):
    name = "{name}"
    weights: jax.Array

    def __init__(self, key, inputs, width, outputs):
        self.weights = jax.random.normal(key, (outputs, inputs))

    def step(self, hidden, inputs):
        return hidden

    def scores(self, hidden, inputs):
        return self.weights @ inputs
"""


def with_networks(file: Path, *names: str) -> Path:
    networks = "".join(NETWORK_TEXT.format(title=name.title(), name=name) for name in names)
    file.write_text(f"{file.read_text()}\nimport covey\n{networks}")
    return file


def subclass(base, **members):
    return type("Own", (base,), {"__module__": __name__, **members})


@pytest.mark.parametrize("kind", [TASK, NETWORK, ALGORITHM], ids=lambda kind: kind.noun)
def test_every_built_in_name_is_reserved(kind, tmp_path):
    bases = {TASK: covey.tasks.Foraging, ALGORITHM: covey.algorithms.ALGORITHMS["vdn"]}
    base = bases.get(kind) or REGISTRY.open(NETWORK, ROOT / "examples" / "attention.py")
    for name in kind.built_in:
        with pytest.raises(covey.CoveyError, match="one of Covey's own"):
            covey.register(subclass(base, name=name))


def test_a_subclass_cannot_inherit_a_name_under_which_its_run_would_open_as_another(tmp_path):
    with pytest.raises(covey.CoveyError, match=r"'doorway' is one of Covey's own. Give Own a line such as name ="):
        covey.train(subclass(covey.tasks.Doorway), out=tmp_path / "run")
    mine = covey.register(subclass(covey.tasks.Doorway, name="mine"))
    with pytest.raises(covey.CoveyError, match="inherits the name 'mine'"):
        covey.make(subclass(mine))
    with pytest.raises(covey.CoveyError, match="one of Covey's own"):
        new(str(tmp_path / "crowd"))


def test_an_installed_task_is_not_taken_for_its_built_in_namesake(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[covey.tasks]\ndoorway = my_doorway:Doorway\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(covey.CoveyError, match=r"my_doorway:Doorway is named 'doorway'.*Rename it"):
        covey.make("doorway")


def test_declarations_are_ordinary_attributes():
    assert covey.make(subclass(covey.tasks.Tag, name="own", sides=None)).sides == {}
    halves = property(lambda self: Competition(red=[0], blue=range(1, self.robots)))
    assert covey.make(subclass(covey.tasks.Foraging, name="own", sides=halves)).sides == {"red": [0], "blue": [1, 2]}
    assert not VariableTeam.find(subclass(covey.tasks.Crowd, variable_team=None))
    assert not Benchmark.of(subclass(covey.tasks.Foraging, benchmark=None)).published


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"teams_": Competition(red=[0], blue=[1, 2])}, "rename teams_ to sides"),
        ({"bound": Benchmark(lower_is_better=True)}, "rename bound to benchmark"),
        ({"any_size": VariableTeam()}, "rename any_size to variable_team"),
        ({"sides": {"red": [0], "blue": [1, 2]}}, "sides must be a Competition or None"),
        ({"obstacles": 3}, "obstacles must be a method"),
    ],
)
def test_a_declaration_that_would_be_ignored_is_refused(members, message):
    with pytest.raises(covey.CoveyError, match=message):
        covey.make(subclass(covey.tasks.Foraging, name="own", **members))


def stored_with(tmp_path, *edits):
    """The run of format 2, as it would be had its task's file been written otherwise."""
    run = shutil.copytree(DATA / "format-2", tmp_path / "run")
    for path in (run / "task.py", run / "settings.toml"):
        for old, replacement in edits:
            path.write_text(path.read_text().replace(old, replacement))
    return run


@pytest.mark.parametrize("decorator", ["", "import covey\n@covey.register\n"], ids=["plain", "registered"])
def test_a_stored_task_with_a_name_that_is_now_reserved_opens_under_its_own_rules(tmp_path, decorator):
    run = stored_with(tmp_path, ('"reach"', '"crowd"'), ("@dataclass", f"{decorator}@dataclass"))
    policy = covey.load(run, trust=True)
    assert (policy.env.task.name, policy.env.task.headline) == ("crowd", "reached")
    assert type(covey.make("crowd").task) is covey.tasks.Crowd
    with pytest.raises(covey.CoveyError, match="one of Covey's own"):
        covey.train(start=run, out=tmp_path / "more")


def test_a_stored_task_keeps_its_own_use_of_the_names_that_covey_now_reads(tmp_path):
    own = """
    sides, obstacles = 6, 3
    bound = __import__("covey").tasks.Benchmark(upper_bound=lambda task: task.sides + task.obstacles)
    headline ="""
    task = covey.load(stored_with(tmp_path, ("\n    headline =", own)), trust=True).env.task
    assert Benchmark.of(task).bound(task) == 9 and Competition.find(task) is None


@pytest.mark.slow
def test_a_stored_actor_named_constant_is_still_the_user_s(tmp_path, unshown):
    (file := tmp_path / "mine.py").write_text(
        "import covey, numpy\nconstant = covey.actor(lambda view: numpy.ones(3, int))"
    )
    run = covey.train("navigation", settings={"run.actor": file, "task.horizon": 2}, out=tmp_path / "run")
    (path := run.path / "settings.toml").write_text(path.read_text().replace("own-constant", "constant"))
    assert covey.load(run).name == "own-constant"


@pytest.mark.slow
def test_a_task_s_file_may_register_several_networks(tmp_path, new_process):
    with_networks(new(str(tmp_path / "mine")), "first", "second")
    sizes = "\n".join(f"{table}.{key} = {x}" for table in ("task", "algo", "run") for key, x in TINY[table].items())
    (grid := tmp_path / "grid.toml").write_text(f"task.name = 'mine.py'\nnet.name = 'second'\n{sizes}")
    swept = covey.sweep(grid, tmp_path / "runs")
    assert not swept.failed
    new_process()
    assert covey.load(*swept.trained, trust=True).settings.user_network.user_class.name == "second"


@pytest.mark.parametrize(
    ("base", "options"),
    [("PredatorPrey", "reach supported"), ("Warehouse", "sites capacities distances"), ("Rware", "vacancies")],
)
@pytest.mark.grid
def test_a_subclass_s_options_hide_no_helper_of_a_built_in_task(base, options):
    base, added = getattr(covey.tasks, base), [(name, float, 4.0) for name in options.split()]
    own = make_dataclass("Own", added, bases=(base,), namespace={"name": "own"}, frozen=True, kw_only=True)
    steps = []
    for env in (covey.make(task, world={"kernel": "jax"}) for task in (own, base)):
        steps.append(env.step(env.reset(jax.random.key(0))[0], np.ones(env.robots, int))[1])
    jax.tree.map(np.testing.assert_array_equal, *steps)
