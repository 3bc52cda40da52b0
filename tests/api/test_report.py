"""Reports on copies of a shipped policy, whose recorded scores are replaced with ones that are easy to average."""

import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from support import covey_here

import covey
from covey.api.process import REGISTRY
from covey.cli import messages
from covey.config.keys import dotted
from covey.config.registry import Registry
from covey.config.settings import parse
from covey.evaluation import published
from covey.evaluation.scoring import Evaluation
from covey.evaluation.statistics import Estimate
from covey.reporting import marl_eval, plots, tables
from covey.reporting.comparison import Result, gather, overall
from covey.reporting.matches import play_matches
from covey.reporting.page import page
from covey.runs import folder
from covey.sim.world import layered
from covey.tasks import TASKS
from covey.tasks.declarations import Benchmark

ODD_NAME = "<script>alert(1) & é"


def fake_run(path, score, settings, task="foraging", sem=0.0):
    shutil.copytree(folder.SHIPPED / task, path)
    chosen = parse(
        REGISTRY,
        layered(dotted(folder.load_settings(REGISTRY, path).tables()) | {"algo.name": "ippo"}, settings, "world."),
    )
    (path / folder.SETTINGS).write_text(chosen.as_toml())
    final = json.loads((path / folder.EVALUATION).read_text())
    final["metrics"][chosen.task.headline], final["violations"]["outside"] = {"mean": score, "sem": sem}, 1
    (path / folder.EVALUATION).write_text(json.dumps(final))
    (path / folder.METRICS).write_text(
        f"\ufeffsteps,seconds,{chosen.task.headline}\r\n1,1,\r\n2,2,0\r\n3,3,{score}\r\n"
    )
    return path


@pytest.fixture
def runs(tmp_path):
    for seed, score in enumerate([1.0, 1.5, 2.0]):
        fake_run(tmp_path / "sweep" / f"{ODD_NAME} {seed}", score, {"run.seed": seed})
    fake_run(tmp_path / "sweep" / "mappo", 0.05, {"algo.name": "mappo"})
    return tmp_path / "sweep"


def cells(home):
    return gather([Result.read(REGISTRY, path) for path in folder.runs_in(home)])


@pytest.mark.slow
def test_the_page_and_tables(runs):
    fake_run(runs / ODD_NAME, 2.5, {"task.horizon": 3})
    done = covey_here("report", runs, runs / "mappo", "--out", runs.parent / "report.html")
    assert done.returncode == 0, done.stderr
    rows = {
        (x["method"], x["settings"]): x for x in csv.DictReader((runs.parent / "report.csv").read_text().splitlines())
    }
    assert set(rows) == {("ippo", ""), ("ippo", "task.horizon=3"), ("mappo", "")}
    three = rows["ippo", ""]
    expected = {"seeds": 3, "mean": 1.5, "sem": 0.5 / 3**0.5, "iqm": 1.5, "published": 1.3, "violations": 3}
    assert {key: float(three[key]) for key in expected} == pytest.approx(expected, rel=1e-4)
    assert rows["mappo", ""]["sem"] == rows["ippo", "task.horizon=3"]["published"] == ""
    assert r"foraging & ippo & foraged & 3 & 1.50 $\pm$ 0.29 & 1.3 &" in (runs.parent / "report.tex").read_text()

    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), words.append
    parser.feed((runs.parent / "report.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags) and ODD_NAME in words
    assert "published one: 1 of 2" in " ".join(words)
    links = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert sorted(re.match("data:([a-z/+]*)", link)[1] for link in links) == [
        "",
        *["image/gif"] * 2,
        *["image/svg+xml"] * 3,
    ]


def test_seeds_that_agree_still_have_the_error_of_the_episodes_that_they_share(tmp_path):
    for seed in range(5):
        fake_run(tmp_path / str(seed), 10, {"run.seed": seed}, "material-transport", sem=2)
    stored = json.loads((tmp_path / "0" / folder.EVALUATION).read_text())
    stored["metrics"]["makespan"], stored["diversity"] = {"mean": 40, "sem": 0.5}, {"mean": 0.3, "sem": 0.01}
    for seed in range(5):
        (tmp_path / str(seed) / folder.EVALUATION).write_text(json.dumps(stored))
    row = tables.figures(*cells(tmp_path))
    errors = [row[key] for key in ("sem", "return_sem", "makespan_sem", "diversity_sem")]
    assert errors == pytest.approx([2, stored["return"]["sem"], 0.5, 0.01])
    assert (row["iqm_low"], row["iqm_high"]) == pytest.approx((10 - 1.96 * 2, 10 + 1.96 * 2), abs=0.2)
    low, high = overall(cells(tmp_path))["ippo"].interval
    assert high - low == pytest.approx(2 * 1.96 * 2 / (90 - 4.2), rel=0.05)


@pytest.mark.slow
def test_trials_are_scored_in_training_and_reported_with_makespan_and_diversity(tmp_path):
    small = {"task.horizon": 3, "algo.rollout": 3, "net.width": 2, "net.hyper_depth": 1, "net.features": "raw"}
    trials = {"run.trials": ["task.team=unseen; task.wear=drain"], "run.diversity": True, "run.eval_episodes": 5}
    run = covey.train("firefighting", algo="dagger", steps=1, settings=small | trials, out=tmp_path / "run")
    assert "particles" in run.not_exported and (run.path / "episode.gif").exists()
    again = covey.evaluate(run, episodes=5, settings={"task.team": "unseen", "task.wear": "drain"}, diversity=True)
    assert list(run.trials.values()) == [again]
    usual, tried = csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines())
    assert (usual["trial"], tried["trial"]) == ("", *trials["run.trials"])
    found = [float(tried[figure]) for figure in ("return", "makespan", "diversity")]
    assert found == pytest.approx([again.episode_return.mean, 3, again.diversity.mean], rel=1e-4)
    assert "<h3>With task.team=unseen; task.wear=drain</h3>" in page(cells(tmp_path), {}, {})


def test_a_shipped_policy_has_no_curve_and_its_report_can_be_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.api.report.render", lambda run, out: out.touch() or out)
    for _ in range(2):
        assert covey.report("rware", tmp_path / "a.html") == tmp_path / "a.html"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.html", "a.marl-eval.json", "a.tex"]


def test_less_material_left_is_better(tmp_path):
    fake_run(tmp_path / "good", 10, {}, "material-transport")
    fake_run(tmp_path / "bad", 20, {"algo.name": "mappo"}, "material-transport")
    assert [cell.matches_published() for cell in cells(tmp_path)] == [True, False]  # against 17.1 and 15.7
    assert overall(cells(tmp_path))["ippo"].iqm == pytest.approx((90 - 10) / (90 - 4.2))
    assert r"material\_left" in tables.as_latex(cells(tmp_path))


def test_a_run_s_name_stays_text_where_it_names_a_method(tmp_path):
    odd = '=cmd|"<b>$x^$, \\input{a}'
    for seed, start in enumerate(["", odd]):
        fake_run(tmp_path / str(seed), 1.0, {"run.start": start})
    rows = list(csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines()))
    assert [row["method"] for row in rows] == ["ippo", f"ippo, run.start={odd}"]
    assert r"\textless{}b\textgreater{}\$x\textasciicircum{}\$, \textbackslash{}input\{a\}" in tables.as_latex(
        cells(tmp_path)
    )
    assert "<b>" not in (html := page(cells(tmp_path), {"foraging": (cells(tmp_path)[0].results[0], b"")}, {}))
    assert "&lt;b&gt;$x^$" in html


def test_one_seed_is_not_counted_twice(runs):
    shutil.copytree(runs / "mappo", runs / "copy")
    with pytest.raises(covey.CoveyError, match=r"copy and .*mappo have the same settings and seed"):
        cells(runs)


@pytest.mark.parametrize(
    ("spoil", "out", "message"),
    [
        (lambda run: (run / "evaluation.json").unlink(), None, "evaluation.json is missing or damaged"),
        (lambda run: (run / "metrics.csv").write_text("steps;seconds\n1;2"), None, "metrics.csv is missing or damaged"),
        (lambda run: None, "report.pdf", "must end in .html"),
        (lambda run: None, "sweep/mappo/metrics.html", "metrics.csv, which is not an earlier report's"),
        (lambda run: shutil.rmtree(run.parent), None, "Unknown run folder"),
    ],
)
def test_a_refused_report_writes_nothing(runs, monkeypatch, spoil, out, message):
    monkeypatch.chdir(runs.parent)
    spoil(runs / "mappo")
    with pytest.raises(covey.CoveyError, match=message):
        covey.report(runs, out)
    assert not list(runs.parent.glob("report*"))


def test_the_overview_has_the_interquartile_mean_from_five_seeds_and_explains_only_what_it_shows(tmp_path):
    for seed, score in enumerate([0, 2, 3, 4, 11]):
        fake_run(tmp_path / str(seed), score, {"run.seed": seed, "task.horizon": 7})
        overview = page(cells(tmp_path), {}, {}).partition("<h2>Learning")[0]
        assert ("<h2>Scores: mean ± standard error</h2>" in overview) == (seed < 4)
    assert "<h2>Scores: interquartile mean over seeds [95% interval]</h2>" in overview
    assert ">3.00<small>[\N{MINUS SIGN}3.71, 9.71]</small>" in overview  # 2.776 times the root of 17.5 / 3 to each side
    assert not re.search("JaxRobotarium|published|bound", page(cells(tmp_path), {}, {}))
    fake_run(tmp_path / "published", 1, {})
    assert re.search("with fewer than 5 seeds</h2>.*JaxRobotarium", page(cells(tmp_path), {}, {}), re.DOTALL)


def test_an_upper_bound_follows_the_task_s_options_into_every_table(tmp_path, monkeypatch):
    monkeypatch.setattr(TASKS["foraging"], "benchmark", Benchmark(upper_bound=lambda task: task.horizon / 4))
    fake_run(tmp_path / "a", 1, {"task.horizon": 30})
    fake_run(tmp_path / "b", 1, {}, "rware")
    rows = list(csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines()))
    assert [row["upper_bound"] for row in rows] == ["7.5", ""] and list(rows[0])[-2:] == ["seconds", "upper_bound"]
    assert "& 7.50 &" in tables.as_latex(cells(tmp_path)) and page(cells(tmp_path), {}, {}).count("<td>7.50") == 2
    fake_run(tmp_path / "c", 1, {"task.horizon": 10})
    assert re.search("horizon=30.*<td>7.50\n.*horizon=10.*<td>2.50\n", page(cells(tmp_path), {}, {}))


def test_marl_eval_gets_the_same_methods_runs_and_steps_for_every_task(tmp_path):
    for task, seeds in [("foraging", 3), ("material-transport", 2)]:
        for seed in range(seeds):
            run = fake_run(tmp_path / f"{task}{seed}", 5 + seed, {"run.seed": seed}, task)
            manifest = json.loads((run / folder.MANIFEST).read_text())
            (run / folder.MANIFEST).write_text(json.dumps(manifest | {"steps": 40}))
            every, headline = 2 if task == "material-transport" else 1, TASKS[task].headline
            log = [f"{step},1,-1,-1," + ("," if step % every else f"{step},{10 * step}") for step in range(1, 41)]
            columns = f"steps,seconds,{headline},return,eval/{headline},eval/return"
            (run / folder.METRICS).write_text("\n".join([columns, *log]))
        (fake_run(tmp_path / f"{task}-idle", 0.5, {"run.actor": "idle"}, task) / folder.METRICS).unlink()
    for width in (5, 6):
        fake_run(tmp_path / f"mappo{width}", 1, {"algo.name": "mappo", "net.width": width})
    found = json.loads(marl_eval.as_json(cells(tmp_path)))
    assert list(found) == ["covey", "covey/foraging"]
    steps = [*(f"step_{i}" for i in range(1, 21)), "absolute_metrics"]
    for methods in found["covey"].values():
        shapes = {method: {name: list(run) for name, run in runs.items()} for method, runs in methods.items()}
        assert shapes == {method: {"run_1": steps, "run_2": steps} for method in ("ippo", "idle")}
    run = found["covey"]["foraging"]["ippo"]["run_2"]
    assert run["step_1"] == {"step_count": 2, "score": [2], "return": [20]}
    assert run["step_2"]["score"] == [4] and run["step_20"]["score"] == [40]
    assert run["absolute_metrics"]["score"] == [6]
    assert found["covey"]["material-transport"]["ippo"]["run_2"]["absolute_metrics"]["score"] == [-6]
    assert found["covey"]["foraging"]["idle"]["run_2"]["step_7"]["score"] == [0.5]
    assert list(found["covey/foraging"]["foraging"]["mappo; net.width=5"]["run_1"]) == ["step_1", steps[-1]]


def test_training_episodes_never_pass_for_evaluations(tmp_path):
    def shown():
        axes = plots.curves(own := cells(tmp_path), plots.method_styles(own)).axes[0]
        run = json.loads(marl_eval.as_json(own))["covey"]["foraging"]["ippo"]["run_1"]
        return axes.get_ylabel(), axes.lines[0].get_ydata()[-1], [step["score"][0] for step in run.values()]

    log = "steps,seconds,foraged,return,eval/foraged,eval/return\n1,1,0,0,4,0\n2,2,1,0,,\n3,3,2,0,5,0"
    (fake_run(tmp_path / "a", 7, {"run.eval_every": 2}) / folder.METRICS).write_text(log)
    assert shown() == ("foraged in evaluation", 5, [4, 5, 7])
    fake_run(tmp_path / "b", 8, {"run.seed": 1})
    assert [(cell.label, len(cell.results)) for cell in cells(tmp_path)] == [("ippo", 2)]
    assert shown() == ("foraged in training episodes", 5, [7, 7])


def test_runs_that_were_stopped_early_are_a_method_of_their_own(tmp_path):
    for name, seed, steps in [("whole", 0, 90), ("a", 0, 10), ("b", 1, 20)]:
        manifest = fake_run(tmp_path / name, 1, {"run.seed": seed}) / folder.MANIFEST
        manifest.write_text(
            json.dumps(json.loads(manifest.read_text()) | {"steps": steps, "stopped_early": steps < 90})
        )
    rows = csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines())
    assert {row["method"]: row["steps"] for row in rows} == {"ippo": "90", "ippo, stopped early": "15"}
    assert "took fewer steps" in page(cells(tmp_path), {}, {})


def test_a_report_leaves_other_json_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.api.report.render", lambda run, out: out.touch() or out)
    for name in ("a.json", "a.marl-eval.json"):
        (tmp_path / name).write_text('{"covey_scores": 1}')
    with pytest.raises(covey.CoveyError, match=r"a\.marl-eval\.json, which is not an earlier report's"):
        covey.report("rware", tmp_path / "a.html")
    assert [path.read_text() for path in tmp_path.glob("*.json")] == ['{"covey_scores": 1}'] * 2


@pytest.mark.parametrize("log", ["", "steps,seconds,foraged,return\n", "steps,seconds,foraged,return\n1,1,,\n"])
def test_a_log_in_which_no_episode_ended_gives_no_curve(tmp_path, log):
    (fake_run(tmp_path / "run", 1, {}) / folder.METRICS).write_text(log)
    assert Result.read(REGISTRY, tmp_path / "run").curve.shape == (0, 4)


def overview(home):
    """The first table's headings and rows."""
    head, *rows = page(cells(home), {}, {}).partition("</table>")[0].split("<tr>")[1:]
    return head.removesuffix("<tbody>\n").split("<th>")[1:], [row.strip().split("<td")[1:] for row in rows]


def test_different_problems_never_share_a_row(tmp_path):
    fake_run(tmp_path / "a", 1, {}, "warehouse")
    fake_run(tmp_path / "b", 2, {"algo.name": "mappo", "task.robots": 6, "world.preset": "severe"}, "warehouse")
    fake_run(tmp_path / "c", 3, {"world.message_loss": 0.5}, "warehouse")
    changes = ["", "task.robots=6, world.preset=severe", "world.message_loss=0.5"]
    headings, rows = overview(tmp_path)
    assert headings == ["Task", "ippo", "mappo"]
    assert [re.findall(r"<small>([^<]*=[^<]*)", row[0]) for row in rows] == [[], changes[1:2], changes[2:]]
    assert [[entry != ">" for entry in row[1:]] for row in rows] == [[True, False], [False, True], [True, False]]
    assert [row["settings"] for row in csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines())] == changes
    assert f"warehouse, {changes[1]} & mappo" in tables.as_latex(cells(tmp_path))
    assert "covey/warehouse; task.robots=6; world.preset=severe" in json.loads(marl_eval.as_json(cells(tmp_path)))


def test_an_edited_task_is_another_problem(tmp_path):
    for name in "ab":
        run = fake_run(tmp_path / name, 1, {})
        source = f"from covey.tasks import Foraging\nclass Mine(Foraging):\n    name = 'mine'  # {name}\n"
        (run / "task.py").write_text(source)
        (run / folder.SETTINGS).write_text((run / folder.SETTINGS).read_text().replace('"foraging"', '"mine"'))
    found = gather([Result.read(Registry(), run, trust=True) for run in folder.runs_in(tmp_path)])
    assert len({cell.problem for cell in found}) == 2 and {cell.label for cell in found} == {"ippo"}
    assert all(re.fullmatch(r"mine, task.file=\w{8}", cell.problem) for cell in found)
    assert not overall(found) and "published" not in page(found, {}, {})


def test_a_label_shows_a_different_budget_and_inherited_training(tmp_path):
    fake_run(tmp_path / "a", 1, {"run.steps": 1000})
    fake_run(tmp_path / "b", 1, {"run.steps": 1000, "algo.name": "mappo", "run.start": "runs/long"})
    assert overview(tmp_path)[0] == ["Task", "ippo", "mappo, run.start=runs/long"]
    fake_run(tmp_path / "c", 1, {"run.steps": 50, "net.name": "mlp"})
    labels = ["ippo, net.name=rnn, run.steps=1000", "ippo, net.name=mlp, run.steps=50"]
    assert overview(tmp_path)[0] == ["Task", *labels, "mappo, run.start=runs/long, run.steps=1000"]


def test_a_method_with_a_budget_for_each_task_keeps_one_column(tmp_path):
    budgets = {("foraging", "ippo"): 10, ("foraging", "mappo"): 20, ("rware", "ippo"): 30, ("rware", "mappo"): 40}
    for (task, algo), steps in budgets.items():
        fake_run(tmp_path / str(steps), 1, {"algo.name": algo, "run.steps": steps}, task)
    headings, rows = overview(tmp_path)
    assert headings == ["Task", "ippo", "mappo"] and re.findall(r"steps=(\d+)", str(rows)) == ["10", "20", "30", "40"]
    assert [cell.label for cell in cells(tmp_path)] == [f"{algo}, run.steps={x}" for (_, algo), x in budgets.items()]
    assert [len(score.cells) for score in overall(cells(tmp_path)).values()] == [2, 2]


def test_the_score_across_tasks_weighs_them_equally_and_few_seeds_give_no_interval(tmp_path):
    for task, score, seeds in [("foraging", 1.3, 10), ("rware", 0, 2)]:
        for seed in range(seeds):
            fake_run(tmp_path / f"{task}{seed}", score, {"run.seed": seed}, task, sem=0.01)
    fake_run(tmp_path / "finer", 1.3, {"world.sweeps": 8})
    found = {method: score[1:] for method, score in overall(cells(tmp_path)).items()}
    assert found == {"ippo": (pytest.approx(0.5), None), "ippo, world.sweeps=8": (1, None)}


@pytest.mark.parametrize("named", [False, True])
def test_unfinished_runs_are_named_on_the_page_and_in_the_terminal(runs, monkeypatch, caplog, named):
    monkeypatch.setattr("covey.api.report.render", lambda run, out: out.touch() or out)
    (runs / "mappo" / folder.MANIFEST).rename(runs / "mappo" / folder.STARTED)
    html = covey.report(list(runs.iterdir()) if named else runs, runs.parent / "a.html").read_text(encoding="utf-8")
    assert all(f"{runs / 'mappo'} is unfinished" in text for text in (html, caplog.text))
    assert "covers 3 runs" in html


def test_every_metric_is_in_every_table(tmp_path):
    fake_run(tmp_path / "other task", 1, {})
    for seed in range(2):
        path = fake_run(tmp_path / str(seed), 1, {"run.seed": seed}, "rware") / folder.EVALUATION
        stored = json.loads(path.read_text())
        stored["metrics"] |= {name: {"mean": 7 + 2 * seed, "sem": 0} for name in ("task", "Score")}
        path.write_text(json.dumps(stored))
    other, row = csv.DictReader(tables.as_csv(cells(tmp_path)).splitlines())
    assert (row["task"], row["mean.task"], row["sem.task"], other["mean.task"]) == ("rware", "8", "1", "")
    assert re.search("<th>Mean task<th>Mean Score.*\n.*<td>8.000 ± 1.000<td>8.000", page(cells(tmp_path), {}, {}))
    assert r"& 8.000 $\pm$ 1.000 & 8.000" in tables.as_latex(cells(tmp_path))


def test_each_table_of_matches_is_headed_by_its_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.reporting.matches._players", lambda *given: {})

    def round_robin(env, *_):
        names = [env.task.headline, *(f"{side}_return" for side in env.sides)]
        return {(f"horizon {env.horizon}", ODD_NAME): dict.fromkeys(names, Estimate(0, 0))}

    monkeypatch.setattr("covey.reporting.matches.round_robin", round_robin)
    for horizon in (3, 4):
        fake_run(tmp_path / str(horizon), 1, {"task.horizon": horizon}, "tag")
    html = page(cells(tmp_path), {}, play_matches(REGISTRY, cells(tmp_path), trust=False))
    assert re.findall(r"Matches in tag, task.horizon=(\d).*\n.*\n<tr><td>horizon (\d)", html) == [
        ("3", "3"),
        ("4", "4"),
    ]
    assert "<script>" not in html


def test_only_the_published_rules_are_shown_beside_the_published_best(capsys):
    env = covey.make("navigation")
    evaluation = Evaluation.from_dict(folder.read_json(folder.SHIPPED / "navigation" / folder.EVALUATION))
    subclass = type("Furnished", (TASKS["navigation"],), {})
    for task in (env.task, subclass(), replace(env.task, horizon=7)):
        messages.show_evaluation(evaluation, changed := replace(env, task=task))
        shown = ["published" in capsys.readouterr().out, published.comparable(changed)]
        assert [*shown, bool(published.result(changed, "ippo"))] == [task is env.task] * 3
    assert not published.bests(subclass)
