"""Whatever ends a script, the robots stop and what was measured is saved."""

import runpy
import signal
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import covey
from covey.testbeds.result import read
from covey.testbeds.robotarium.script.program import write_script
from covey.testbeds.robotarium.script.simulators import Undisturbed


class Driving(Undisturbed):
    """Like the official simulator, it drives during its constructor."""

    def __init__(self, **options):
        super().__init__(**options)
        self.sent = []
        self.built.append(self)
        self.get_poses()
        self.set_velocities(np.arange(2), np.full((2, 2), 0.01))
        self.step()

    def get_poses(self):
        self.event("measure")
        return super().get_poses()

    def step(self):
        self.event("step")
        commands = self._velocities.copy()
        super().step()
        self.sent.append(commands)
        self.event("stepped")

    def event(self, name):
        pass


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "experiment.py"
    source = write_script(covey.load("navigation").on(covey.make("navigation", horizon=3, robots=2)), seed=3)
    script.write_text(source.replace("from rps.robotarium import Robotarium", "").replace("gc.freeze()", "pass"))
    return runpy.run_path(str(script))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def as_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Driving, "built", [], raising=False)
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    before = {number: signal.signal(number, handler) for number, handler in defaults.items()}
    yield
    assert {number: signal.signal(number, handler) for number, handler in before.items()} == defaults


def send(number):
    """The handler is called directly, so that a missing one fails the test instead of killing it."""
    return lambda: signal.getsignal(number)(number, None)


@pytest.mark.parametrize(
    ("end", "raised"),
    [(send(signal.SIGINT), KeyboardInterrupt), (send(signal.SIGTERM), SystemExit), (lambda: 1 / 0, ZeroDivisionError)],
    ids=["SIGINT", "SIGTERM", "error"],
)
@pytest.mark.parametrize(("event", "at", "poses"), [("stepped", 0, 0), ("step", 40, 40), ("measure", 40, 39)])
def test_the_robots_stop_and_the_log_is_saved(names, end, raised, event, at, poses):
    seen = count()

    class Ended(Driving):
        def event(self, name):
            # A signal comes again while the script is ending.
            if name == event and ((number := next(seen)) == at or (number > at and raised is not ZeroDivisionError)):
                end()

    with pytest.raises(raised):
        names["run"](names["EXPERIMENT"], Ended, show=False)
    assert Driving.built[0].sent[-2].any() and not Driving.built[0].sent[-1].any()
    if not poses:
        assert not files()
        return
    result = np.load("result.npy")
    assert result["trajectory"].shape == (poses, 2, 3) and len(result["actions"]) == -(-poses // 30)
    assert result["times"].shape == (poses,) and (np.diff(result["times"]) > 0).all()
    for name in ("trajectory", "actions", "times"):
        np.testing.assert_array_equal(np.load(f"{name}.npy"), result[name])


def test_the_empty_record_of_an_older_script_is_explained():
    np.save("trajectory.npy", np.zeros((0, 3, 3), np.float32))
    with pytest.raises(covey.CoveyError, match="ended during the testbed's start-up"):
        covey.compare("navigation", "trajectory.npy")


def test_an_earlier_result_is_kept(names, capsys):
    names["run"](names["EXPERIMENT"], Driving, show=False)
    Path("times-2.npy").write_text("of another run")
    before = files()
    names["run"](names["EXPERIMENT"], Driving, show=False)
    assert before.items() < files().items() and "Saved as result-3.npy" in capsys.readouterr().err
    assert files().keys() - before.keys() == {f"{name}-3.npy" for name in ("result", "trajectory", "actions", "times")}
    assert read(Path("result-3.npy")).trajectory.shape == (91, 2, 3)
    with pytest.raises(covey.CoveyError, match=r"several runs.*result-3\.npy"):
        read(Path())


def test_a_name_that_only_seems_free_costs_no_result_and_the_folder_s_one_result_is_found(names):
    Path("result.npy").symlink_to("gone/result.npy")
    names["run"](names["EXPERIMENT"], Driving, show=False)
    assert read(Path()).trajectory.shape == np.load("trajectory-2.npy").shape == (91, 2, 3)


def test_a_testbed_that_is_gone_costs_no_data_and_a_full_disk_still_stops_the_robots(names, monkeypatch, capsys):
    class Gone(Driving):
        def event(self, name):
            if len(self.sent) == 5:
                raise ConnectionError

    with pytest.raises(ConnectionError):
        names["run"](names["EXPERIMENT"], Gone, show=False)
    assert len(np.load("trajectory.npy")) == 4 and "Could not stop the robots" in capsys.readouterr().err
    monkeypatch.setattr(np, "save", lambda *_: Path().write_text(""))
    with pytest.raises(OSError):
        names["run"](names["EXPERIMENT"], Driving, show=False)
    assert Driving.built[1].sent[-2].any() and not Driving.built[1].sent[-1].any()


def test_the_team_waits_while_a_robot_is_lost(names, capsys):
    class Blinking(Driving):
        def get_poses(self):
            return super().get_poses() * ([1, np.nan] if 29 <= len(self.sent) < 34 else 1)

    figures = names["run"](names["EXPERIMENT"], Blinking, show=False)
    assert np.flatnonzero(~np.any(Driving.built[0].sent, axis=(1, 2))).tolist() == [29, 30, 31, 32, 33, 91]
    assert np.isfinite([*figures.values(), *np.load("trajectory.npy").flat, *np.ravel(Driving.built[0].sent)]).all()
    assert "not finite at 5 ticks" in capsys.readouterr().out


def test_a_command_that_is_not_finite_is_never_sent(names):
    spoilt = np.array([[np.nan], [1]], np.float32)
    broken = replace(
        names["EXPERIMENT"], control=lambda poses, goals, *rest: names["control"](poses, spoilt * goals, *rest)
    )
    names["run"](broken, Driving, show=False)
    assert not np.any(Driving.built[0].sent[1:])


def test_a_reading_that_is_not_finite_reads_nothing(names):
    class Blind(Driving):
        def get_distances(self):
            return np.tile([0.5, np.nan], (7, 1))

    sensed, blind = [], names["EXPERIMENT"]
    sensing = replace(
        blind,
        sensors={"ranges": 7},
        begin=lambda poses, readings, number: sensed.extend(readings) or blind.begin(poses, [], number),
        apply_rules=lambda *given: blind.apply_rules(*given[:-1], []),
    )
    names["run"](sensing, Blind, show=False)
    assert sensed[0].tolist() == [[0.5] * 7, [-1] * 7] and np.isnan(np.load("result.npy")["ranges"][:, 1]).all()
