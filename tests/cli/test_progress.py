import json
import re
import sys
import time
from types import SimpleNamespace

import pytest
from support import covey_here

import covey
from covey import stages
from covey.api import progress
from covey.api.progress import Display
from covey.sweeps import pools
from covey.training.loop import Progress


@pytest.fixture(autouse=True)
def impatient(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(progress, "REFRESHES_PER_SECOND", 100)


class Enough(BaseException):
    """No job catches it."""


def until_said(stage, read=lambda: sys.stderr.getvalue()):
    for _ in range(2000):
        if re.search(rf"^{stage}.* \(\d+ s so far\)$", read(), re.MULTILINE):
            return
        time.sleep(0.01)
    pytest.fail(f"{stage!r} was never said")


@pytest.mark.parametrize(
    ("arguments", "job", "stage"),
    [
        ("eval navigation", "covey.evaluate", "Compiling, and playing the episodes"),
        ("eval navigation --robustness", "covey.robustness", "Compiling, .* disturbance level"),
        ("render navigation", "covey.render", "Playing the episode"),
        ("export navigation", "covey.export", "Writing the script"),
        ("compare navigation result.npy", "covey.compare", "Playing the same start"),
        ("report runs", "covey.report", "Reading the runs"),
        ("speed navigation", "covey.api.speed.speed", "Compiling the simulator"),
        ("check navigation", "covey.check", "Trying the task"),
        ("sweep grid.toml", "covey.sweeps.sweep.plan", "Planning the sweep"),
        ("sweep grid.toml", "covey.sweeps.pools.run_item", "Training the runs, 1 at a time"),
        ("sweep grid.toml --scheduler tcp://127.0.0.1:1", "distributed.Client", "Waiting for the Dask scheduler"),
        ("train navigation", "covey.train", "Compiling"),
        ("resume run --coordinator 127.0.0.1:1", "covey.training.hosts.join", "Waiting for the other hosts"),
    ],
)
def test_slow_work_is_named_while_it_lasts(tmp_path, monkeypatch, arguments, job, stage):
    def slow(*_, **__):
        until_said(stage)
        raise Enough

    import covey.cli.messages  # noqa: F401, so that it imports none of the stand-ins

    (tmp_path / "grid.toml").write_text("task.name = 'navigation'")
    monkeypatch.setattr(job, slow)
    listener = stages.LISTENER.get()
    with pytest.raises(Enough):
        covey_here(*arguments.split())
    assert stages.LISTENER.get() is listener


def test_json_is_still_alone_on_standard_output():
    done = covey_here("eval", "navigation", "--json", "--episodes", 1, "--set", "task.horizon=2")
    assert json.loads(done.stdout)["episodes"] == 1
    assert "playing the episodes" in done.stderr


def test_a_log_of_training_says_what_follows_the_last_update(capsys):
    with Display("Compiling") as display:
        display.show(Progress(8, 8, 1.0, 0, {}, {}))
        until_said("Scoring, drawing and exporting", lambda: capsys.readouterr().err)


def test_a_slow_stage_is_named_whenever_its_time_doubles(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 5)
    seconds = 0
    display = Display("Reading [bold]")
    while (seconds := seconds + 1) < 30:
        display.refresh()
    assert capsys.readouterr().err.splitlines() == [f"Reading [bold] ({x} s so far)" for x in (5, 10, 20)]


def test_a_log_of_training_has_a_line_for_each_tenth(capsys):
    with Display("") as display:
        for steps in range(1, 100):
            display.show(Progress(steps, 100, steps, 1, {"[red]": 2.0}, {}))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 10 and lines[5] == " 50%  [red] 2.00  1 steps/s  0:50 left"


@pytest.mark.parametrize("plain", [False, True])
def test_a_terminal_has_a_bar_unless_it_is_left_to_the_job(monkeypatch, capsys, plain):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Display("", plain) as display:
        display.show(Progress(1, 4, 1.0, 0, {}, {}))
        print("a result")
    out, err = capsys.readouterr()
    if plain:
        assert (out, err) == ("a result\n", " 25%\n")
    else:
        assert re.search("━.* 25%", err) and "\x1b[?25h" in err  # the cursor is shown again


def test_python_stays_silent(tmp_path, monkeypatch, capfd):
    (tmp_path / "grid.toml").write_text("task.name = 'navigation'")
    monkeypatch.setattr(pools, "run_item", lambda *_: time.sleep(0.1) or "not started")
    assert covey.sweep("grid.toml").failed
    assert capfd.readouterr() == ("", "")
