"""Covey in a notebook: the example, the progress bar, the use of every core, and results that display themselves."""

import base64
import io
import logging
import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
from nbclient import NotebookClient
from PIL import Image
from rich.console import Console
from support import ROOT, TINY

import covey
from covey import devices
from covey.api import train
from covey.api.episode import Episode
from covey.api.progress import Display, training_display
from covey.training.loop import Progress

NOTEBOOK = ROOT / "examples" / "quickstart.ipynb"
MARKUP = "<b>&"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(train, "_try", lambda job: None)  # no picture and no script
        return covey.train("navigation", settings=TINY, out=tmp_path_factory.mktemp("notebook") / "run")


def test_the_notebook_is_stored_without_outputs():
    nbformat.validate(notebook := nbformat.read(NOTEBOOK, 4))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.slow
def test_the_notebook_learns_plots_shows_an_episode_and_exports(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "False")
    notebook = NotebookClient(nbformat.read(NOTEBOOK, 4), resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / NOTEBOOK.name)  # to look at after a failure
    shown = {
        cell.id: [output.data for output in cell.get("outputs", []) if "data" in output] for cell in notebook.cells
    }

    def foraged(data):
        return float(re.search(r"<td>foraged</td><td>([\d.]+)</td>", data["text/html"])[1])

    bar, trained = shown["train"]
    assert "━" * 16 in bar["text/html"] and "Trained for" in bar["text/html"]
    assert foraged(trained) > 1.7 and foraged(*shown["baseline"]) < 1
    assert Image.open(io.BytesIO(base64.b64decode(shown["plot"][0]["image/png"]))).width > 400
    assert base64.b64encode((tmp_path / "foraging.gif").read_bytes()).decode() in shown["episode"][0]["text/html"]
    assert re.match(r"No .*errors.*\nUpload foraging.py", "".join(x.text for x in notebook.cells[-1].outputs))
    assert "Robotarium" in (tmp_path / "foraging.py").read_text(encoding="utf-8")


def test_a_run_and_an_evaluation_display_their_scores_and_escape_every_text(run):
    assert f"<td>success</td><td>{run.evaluation.metrics['success'].mean:.3f}</td>" in run._repr_html_()
    metrics = run.evaluation.metrics | {MARKUP: run.evaluation.episode_return}
    evaluation = replace(run.evaluation, task=MARKUP, metrics=metrics)
    odd = replace(run, path=Path(MARKUP), evaluation=evaluation, trials={MARKUP: evaluation}, not_exported=MARKUP)
    for html, count in ((evaluation._repr_html_(), 2), (odd._repr_html_(), 5)):
        assert "<b>" not in html and html.count("&lt;b&gt;&amp;") == count


def test_a_run_plots_its_log(run):
    history, axes = run.history(), Figure().subplots()
    ended = history["episodes"] > 0
    assert history["steps"][-1] == 480 and not ended.all() and np.isnan(history["return"][~ended]).all()
    assert run.plot("return", axes) is axes.figure
    assert np.array_equal(axes.lines[0].get_xydata().T, [history["steps"][ended], history["return"][ended]])
    assert run.plot().axes[0].get_ylabel() == "success in training" and run.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(covey.CoveyError, match="Did you mean 'success'"):
        run.plot("sucess")


@pytest.mark.parametrize(
    ("suffix", "opening"), [(".GIF", "<img"), (".svg", "<img"), (".mp4", "<video"), (".pdf", None)]
)
def test_an_episode_is_a_path_that_displays_its_file(tmp_path, suffix, opening):
    (path := tmp_path / f"a&b{suffix}").write_bytes(b"abc")
    episode = Episode(path)
    assert isinstance(episode, Path) and {episode} == {path} and repr(episode) == repr(path)
    assert pickle.loads(pickle.dumps(episode)) == path
    html = episode._repr_html_()
    assert html is None if opening is None else html.startswith(opening) and "base64,YWJj" in html and "a&b" not in html
    assert Episode(tmp_path)._repr_html_() is Episode(tmp_path / "absent.gif")._repr_html_() is None


def test_a_notebook_s_bar_is_one_output_that_is_seldom_replaced(monkeypatch, capsys):
    shown = []
    handle = SimpleNamespace(update=lambda bar: shown.append(bar._repr_mimebundle_((), ())["text/html"]))
    monkeypatch.setattr("IPython.display.display", lambda bar, **_: handle)
    assert type(training_display("")) is Display
    monkeypatch.setattr("rich._console", Console(force_jupyter=True, no_color=True))
    with pytest.raises(KeyboardInterrupt), training_display("Compiling") as display:
        for steps in range(1, 501):
            display.show(Progress(steps, 1000, steps, 1, {MARKUP: 2.0}, {}))
        display.refresh()
        raise KeyboardInterrupt
    assert len(shown) < 50 and "Compiling" in shown[0] and "&lt;b&gt;&amp; 2.00" in shown[-2]
    assert shown[-1].count("━") == 8 and "Stopped" in shown[-1]  # half of the bar
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_training_shows_a_bar_and_names_idle_cores_only_if_asked(
    run, tmp_path, unshown, monkeypatch, capsys, caplog, progress, shown
):
    monkeypatch.setattr(devices, "core_count", lambda: 16)
    train._warn_once.cache_clear()
    with caplog.at_level(logging.WARNING):
        again = covey.train("navigation", settings=TINY, out=tmp_path / "run", progress=progress)
    assert ("Trained for 480 steps" in capsys.readouterr().err) == ("2 of 16 cores" in caplog.text) == shown
    assert again.evaluation == run.evaluation


def in_new_process(program):
    """On a machine that seems to have three cores."""
    opening = "import jax, covey.devices; covey.devices.core_count = lambda: 3\n"
    env = {name: x for name, x in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"} | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", opening + program], env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "count"),
    [
        ("covey.make('navigation').reset(jax.random.key(0))", 3),
        ("covey.load('navigation')", 3),
        ("[getattr(covey, name) for name in covey.__all__]; covey.make('navigation')", 3),
        ("jax.config.update('jax_num_cpu_devices', 1); covey.load('navigation')", 1),
        ("covey.adapters.pettingzoo.parallel_env('navigation')", 1),
    ],
)
def test_jax_has_a_device_for_each_core_whatever_covey_did_first(first, count):
    assert in_new_process(f"{first}\nprint(jax.device_count())").stdout == f"{count}\n"


@pytest.mark.slow
def test_training_says_once_that_jax_had_started_with_one_device():
    program = f"""if True:
        import contextlib
        from covey.runs import writing
        jax.numpy.zeros(1)
        writing.begin = None  # stops each run before it compiles
        for _ in range(2):
            with contextlib.suppress(TypeError):
                covey.train("navigation", settings={TINY})
    """
    said = in_new_process(program).stderr
    assert said.count("Training uses 1 of 3 cores") == 1 and "JAX_NUM_CPU_DEVICES=3" in said
