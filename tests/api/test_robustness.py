import json

import pytest
from typer.testing import CliRunner

import covey
from covey.cli.app import app


@pytest.mark.slow
def test_the_ladder_s_table_plot_and_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("covey.cli.app.keep_compiled_programs", lambda: None)
    command = ["eval", "navigation", "--robustness", "--episodes", "50", "--set", "world.action_noise=0.5"]
    table, printed = (CliRunner().invoke(app, [*command, *more]).stdout for more in ([], ["--json", "--out", "a.pdf"]))
    steps = json.loads(printed)["robustness"]
    assert list(steps) == ["none", "mild", "moderate", "severe"]
    assert steps["none"].items() >= covey.evaluate("navigation", episodes=50).as_dict().items()
    assert steps["mild"]["violations"] == {"too_close": 0, "outside": 0}
    assert steps["severe"]["metrics"]["success"]["mean"] < 0.5 < steps["mild"]["metrics"]["success"]["mean"]
    assert table.splitlines()[3].split()[:6] == [
        *("mild", "0", "0.005", "3", "0.05"),
        f"{steps['mild']['metrics']['success']['mean']:.3f}",
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.pdf", "robustness.png"]


def test_particles_have_no_ladder(tmp_path):
    with pytest.raises(covey.CoveyError, match="particles"):
        covey.robustness("mining", tmp_path / "ladder.png")
