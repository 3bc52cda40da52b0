import runpy

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from support import untrained

import covey
from covey.cli.messages import show_comparison
from covey.config.keys import assignments
from covey.config.settings import adjust
from covey.testbeds.robotarium.script.program import write_script
from covey.testbeds.robotarium.script.simulators import Undisturbed

SETTINGS = {"task.horizon": 12, "task.robots": 2}


class Sluggish(Undisturbed):
    def set_velocities(self, ids, commands):
        super().set_velocities(ids, 0.25 * commands)  # compensation would make up for much of a half


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "experiment.py"
    source = write_script(covey.load("navigation").on(adjust(covey.make("navigation"), SETTINGS)), seed=3)
    script.write_text(source.replace("from rps.robotarium import Robotarium", "").replace("gc.freeze()", "pass"))
    return runpy.run_path(str(script))


@pytest.fixture(scope="module")
def results(names, tmp_path_factory):
    """The folder and the figures of a run on a testbed that is like Covey, and on one that is not."""
    found = {}
    for testbed in (Undisturbed, Sluggish):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder := tmp_path_factory.mktemp("résultats du jour"))
            found[testbed] = folder, names["run"](names["EXPERIMENT"], testbed, show=False)
    return found


@pytest.mark.slow
def test_a_faithful_testbed_agrees_with_covey_and_a_sluggish_one_does_not(results, tmp_path):
    same, slow = (covey.compare("navigation", folder, tmp_path / "both.png") for folder, _ in results.values())
    assert same.greatest_gap < 1e-3 < 0.1 < slow.mean_gap
    assert same.covey == pytest.approx(same.testbed, abs=1e-3)
    assert slow.covey == same.covey
    assert same.cut_short_at is None
    assert slow.testbed == pytest.approx({name: results[Sluggish][1][name] for name in slow.testbed}, abs=1e-4)
    assert slow.testbed["return"] < slow.covey["return"] - 1
    assert slow.path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_bare_trajectory_does_with_the_export_s_seed_and_settings(results, tmp_path):
    folder, figures = results[Sluggish]
    found = covey.compare("navigation", folder / "trajectory.npy", tmp_path / "both.svg", seed=3, settings=SETTINGS)
    assert found.testbed["return"] == pytest.approx(figures["return"], abs=1e-4)


def interrupt(names, tick):
    ticks = iter(range(1000))

    class Ended(Undisturbed):
        def step(self):
            if next(ticks) == tick:
                raise KeyboardInterrupt
            super().step()

    with pytest.raises(KeyboardInterrupt):
        names["run"](names["EXPERIMENT"], Ended, show=False)


def test_an_interrupted_episode_is_compared_over_its_whole_time_steps(names, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    interrupt(names, 100)
    found = covey.compare("navigation", tmp_path)
    assert found.cut_short_at == 3 and found.greatest_gap < 1e-3
    assert found.covey == pytest.approx(found.testbed, abs=1e-3)
    assert float(capsys.readouterr().out.split()[1]) == pytest.approx(found.testbed["return"], abs=1e-4)
    interrupt(names, 10)
    with pytest.raises(covey.CoveyError, match=r"ended in its first time step.*duration of 250 s"):
        covey.compare("navigation", "result-2.npy")


def test_a_result_from_before_times_were_saved_is_read(results, tmp_path):
    folder, figures = results[Sluggish]
    np.save(tmp_path / "result.npy", repack_fields(np.load(folder / "result.npy")[["trajectory", "actions", "label"]]))
    found = covey.compare("navigation", tmp_path, tmp_path / "both.svg")
    assert found.testbed["return"] == pytest.approx(figures["return"], abs=1e-4)


@pytest.mark.parametrize(
    ("policy", "name", "arguments", "message"),
    [
        ("warehouse", "result.npy", {}, "is of 'navigation'"),
        (None, "result.npy", {}, "other weights"),
        ("navigation", "result.npy", {"seed": 3}, "Leave out --seed"),
        ("navigation", "result.npy", {"out": "both.gif"}, "End it in .png"),
        ("navigation", "trajectory.npy", {"seed": 3}, "360 ticks of 2 robots"),
        ("navigation", "trajectory.npy", {"settings": SETTINGS}, "did not start where this seed"),
        ("navigation", "actions.npy", {}, "does not hold finite poses"),
        ("navigation", "cut.npy", {}, "damaged"),
        ("navigation", "pickled.npy", {}, "damaged"),
        ("navigation", "absent.npy", {}, "Cannot read"),
    ],
)
def test_the_wrong_result_is_named(results, tmp_path, monkeypatch, policy, name, arguments, message):
    folder, _ = results[Undisturbed]
    (folder / "cut.npy").write_bytes((folder / "result.npy").read_bytes()[:2000])
    np.save(folder / "pickled.npy", np.array([print]))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(covey.CoveyError, match=message):
        covey.compare(policy or untrained(covey.make("navigation")), folder / name, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_result_gives_settings_to_train_with(results, tmp_path, capsys):
    found = covey.compare("navigation", results[Sluggish][0], tmp_path / "both.svg")
    assert found.estimates["world.latency_ticks"] == 0 and found.estimates["world.wheel_error"] > 0.5
    show_comparison(found)
    *_, options, lacking, _ = capsys.readouterr().out.splitlines()
    assert "world.ray_dropout" in lacking and "world.pose_noise" not in lacking
    world = adjust(covey.make("navigation"), assignments(options.split()[1::2])).world
    assert world.wheel_error == found.estimates["world.wheel_error"]


def test_commands_that_do_not_match_the_poses_are_refused(results, tmp_path):
    record = np.load(results[Undisturbed][0] / "result.npy")
    parts = {name: record[name] for name in ("trajectory", "actions", "label")} | {"commands": record["commands"][:9]}
    np.save(tmp_path / "result.npy", np.array(tuple(parts.values()), [(k, x.dtype, x.shape) for k, x in parts.items()]))
    with pytest.raises(covey.CoveyError, match=r"commands in .* do not match its poses"):
        covey.compare("navigation", tmp_path)
