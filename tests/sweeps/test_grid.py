import pytest
from support import ROOT

from covey import CoveyError
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.sweeps.grid import plan, run_name

GRID = """
[task]
name = ["Predator_Prey", "foraging"]

[algo]
name = ["ippo", "pqn"]

[run]
seed = [1, 0]
steps = 1e6

[[case]]
when = { task.name = "Predator_Prey", algo.name = "ippo" }
algo.clip = [0.1, 0.25]
run.steps = 2e6
"""


def planned(tmp_path, text):
    (path := tmp_path / "ma grille é.toml").write_bytes(text.encode())
    return plan(REGISTRY, path)


def test_every_combination_comes_once_and_a_seed_at_a_time(tmp_path):
    runs = planned(tmp_path, GRID)
    assert [run.settings.run.seed for run in runs] == [0] * 5 + [1] * 5
    assert len({run.name for run in runs}) == 10
    special = {"algo.name": "ippo", "algo.clip": 0.25, "run.steps": 2e6, "run.seed": 1}
    assert ("predator-prey-ippo-rnn-clip=0.25-seed1", resolve(REGISTRY, "predator-prey", None, special), {}) in runs
    assert sum(run.settings.run.steps == 10**6 for run in runs) == 6


def test_a_list_of_sensors_is_one_value_and_names_its_run(tmp_path):
    assert len(planned(tmp_path, 'task = { name = "foraging", sensors = ["ranges", "gyro"] }')) == 1
    runs = planned(tmp_path, 'task = { name = "foraging", sensors = [[], ["ranges", "gyro"]] }')
    assert [run.name.split("-")[3] for run in runs] == ["sensors=none", "sensors=ranges+gyro"]


@pytest.mark.parametrize("letter", "é長𠮷")
def test_a_long_label_in_any_script_makes_a_name_that_a_folder_can_have(letter):
    settings = resolve(REGISTRY, "foraging", None, {"run.start": letter * 150})
    name = run_name(settings, ["run.start"])
    assert len(name.encode()) < 240 and name.startswith("foraging") and name.endswith("-seed0")


def test_a_file_as_people_save_it(tmp_path):
    typed = "\ufeff" + GRID.replace("\n", "\r\n").replace("[1, 0]", "[1, 0, 1.0,]").replace("1e6", "[1_000_000]")
    assert planned(tmp_path, typed) == planned(tmp_path, GRID)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = ["Predator_Prey", "foraging"]', "", "No task is named"),
        ('"foraging"', '"forageing"', "Did you mean 'foraging'"),
        ("seed =", "seeds =", "Did you mean 'run.seed'"),
        ("[1, 0]", "[]", "run.seed is an empty list"),
        ("[1, 0]", "[[1, 0]]", "run.seed must be a whole number"),
        ("[1, 0]", str(list(range(2501))), "10,004 runs, and the limit is 10,000"),
        ("[run]", "clip = 0.1\n[run]", "algo.clip is a setting of ippo, mappo, ppo-lagrangian, and not of pqn"),
        ('algo.name = "ippo"', 'algo.name = "qmix"', "No run meets the"),
        ("when =", "if =", "needs a line that says when"),
    ],
    ids=range(9),
)
def test_a_bad_sweep_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(CoveyError, match=f"ma grille é.toml.*{message}"):
        planned(tmp_path, GRID.replace(old, new))


def test_the_benchmark_s_sweep_is_the_whole_table():
    runs = [run.settings for run in plan(REGISTRY, ROOT / "benchmarks" / "sweeps" / "table.toml")]
    assert len(runs) == len({(run.task.name, run.algo.name, run.run.seed) for run in runs}) == 8 * 4 * 3
    assert all(run.env == resolve(REGISTRY, run.task.name).env for run in runs)


@pytest.mark.parametrize(("name", "cells"), [("particles", 2 * 3 * 5), ("individual", 2 * 2), ("fleets", 2 * 4)])
@pytest.mark.slow
def test_both_sizes_of_cash_s_experiments_have_the_same_cells(name, cells):
    def kinds(folder):
        runs = [run.settings for run in plan(REGISTRY, ROOT / "benchmarks" / folder / f"cash-{name}.toml")]
        switches = ("name", "capabilities", "individual", "layer_norm", "hyper_layer_norm")
        return {(x.task, x.algo.name, x.run.trials, *(getattr(x.net, key) for key in switches)) for x in runs}

    assert len(small := kinds("sweeps")) == cells
    assert kinds("sweeps/gpu") == small
