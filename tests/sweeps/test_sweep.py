import csv
import json
import os
import subprocess
import sys
import time
from concurrent.futures import wait
from contextlib import nullcontext
from itertools import groupby

import jax
import numpy as np
import pytest
from filelock import FileLock
from jax.flatten_util import ravel_pytree
from support import covey_command, covey_here, ended, start_command, wait_for

import covey
from covey import devices
from covey.api.process import REGISTRY
from covey.devices import cores
from covey.runs import checkpoints, folder
from covey.sweeps import pools
from covey.sweeps.grid import plan
from covey.training import memory

pytestmark = pytest.mark.slow

GRID = """
task = { name = "navigation", horizon = 4 }
net = { name = "mlp", width = 4, depth = 1, features = "raw" }
algo = { name = "pqn", envs = 2, shards = 1, minibatches = 1, rollout = 4 }
run = { seed = [0, 1], steps = 24, eval_episodes = 3 }
"""
# Without a compiler, and with an empty cache, a run that insists on the native kernel fails once it has started.
FAILS = (
    '[[case]]\nwhen.run.seed = 0\nworld.kernel = ["native", "jax"]\n[[case]]\nwhen.run.seed = 1\nworld.kernel = "jax"'
)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    home = tmp_path_factory.mktemp("mes essais")
    (home / "grid.toml").write_text(GRID + FAILS)

    def run():
        return covey_command("sweep", "grid.toml", cwd=home, CXX="no-such-compiler", COVEY_CACHE=str(home / "cache"))

    return home, run, run()


def finished(home):
    return {path.parent.name: path.stat().st_mtime_ns for path in home.glob("runs/grid/*/run.json")}


def test_it_carries_on_past_a_failed_run_and_retries_only_that_one(swept):
    home, again, done = swept
    assert done.returncode == 1, done.stderr
    assert "kernel=native-seed0 failed:" in done.stdout and "compiler" in done.stdout
    assert "2 trained, 0 skipped as finished, 1 failed" in done.stdout
    before = finished(home)
    assert set(before) == {f"navigation-pqn-mlp-kernel=jax-seed{seed}" for seed in (0, 1)}
    assert "0 trained, 2 skipped as finished, 1 failed" in again().stdout
    assert finished(home) == before


def test_seeds_side_by_side_learn_what_they_learn_alone(swept, tmp_path):
    (file := tmp_path / "grid.toml").write_text(GRID + "world.kernel = 'jax'")
    update = []
    result = covey.sweep(file, tmp_path / "out", side_by_side=True, progress=update.append)
    assert [(x.done, x.total, x.error) for x in update] == [(1, 2, None), (2, 2, None)]
    alone = [swept[0] / "runs" / "grid" / name for name in sorted(finished(swept[0]))]
    weights = [[ravel_pytree(covey.load(path))[0] for path in paths] for paths in (result.trained, alone)]
    np.testing.assert_allclose(*weights, atol=1e-4)
    assert not np.allclose(*weights[0], atol=0.01)
    returns = [
        [json.loads((x / "evaluation.json").read_text())["return"] for x in xs] for xs in (result.trained, alone)
    ]
    assert returns[0][1] == pytest.approx(returns[1][1], abs=0.01)
    logged = [[folder.read_history(x)["eval/return"][-1] for x in xs] for xs in (result.trained, alone)]
    assert logged[0] == pytest.approx(logged[1], abs=0.01)


def test_a_run_is_skipped_for_its_settings_and_not_for_its_name(swept, tmp_path, monkeypatch):
    items = []
    monkeypatch.setattr(pools, "run_item", lambda item, *_: items.append(item) or "not started")
    (file := tmp_path / "edited.toml").write_text(GRID.replace("= 24", "= [24, 48]") + "world.kernel = 'jax'")
    result = covey.sweep(file, swept[0] / "runs" / "grid")
    assert len(result.skipped) == len(result.failed) == 2
    assert [tables["run"]["steps"] for item in items for tables in item["runs"].values()] == [48, 48]


def test_a_worker_ends_when_its_sweep_has_gone(tmp_path):
    endless = {"task.name": "navigation", "run.steps": 10**12}
    item = json.dumps({"cores": cores(), "sources": {}, "runs": {str(tmp_path / "run"): endless}})
    done = subprocess.run(
        [sys.executable, "-m", "covey.sweeps.worker"], input=item, text=True, capture_output=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (1, "")


def test_a_stopped_sweep_saves_its_runs_and_carries_them_on(tmp_path):
    (file := tmp_path / "grid.toml").write_text(GRID.replace("[0, 1]", "0").replace("24", "40_000"))
    sweep, run = start_command("sweep", file, "--out", tmp_path), tmp_path / "navigation-pqn-mlp-seed0"
    wait_for(lambda: checkpoints.listed(run), sweep)
    sweep.terminate()
    assert ended(sweep).returncode == 143
    saved = (run / "metrics.csv").read_text()
    assert 2 < len(saved.splitlines()) < 5000
    assert covey.sweep(file, tmp_path).trained == [run]
    assert (run / "metrics.csv").read_text().startswith(saved)


def test_no_more_runs_are_trained_at_once_than_memory_holds(tmp_path, monkeypatch):
    (file := tmp_path / "grid.toml").write_text(GRID)
    settings, chosen = plan(REGISTRY, file)[0].settings, []
    one = sum(memory.needs(settings.env, settings.net, settings.algo).values())
    monkeypatch.setattr(memory, "capacity", lambda: one + 1)
    monkeypatch.setattr(pools, "LocalExecutor", lambda workers, cores: chosen.append(workers) or nullcontext())
    monkeypatch.setattr(pools, "outcomes", lambda executor, items: ())
    covey.sweep(file, tmp_path / "out")
    assert chosen == [1]
    with pytest.raises(covey.CoveyError, match="2 such runs at once need"):
        covey.sweep(file, tmp_path / "out", workers=2)


@pytest.mark.parametrize(
    ("limit", "workers"), [({}, 2), ({"SLURM_CPUS_PER_TASK": "1"}, 1), ({"SLURM_MEM_PER_NODE": "800"}, 1)]
)
def test_a_sweep_keeps_within_its_job_s_limits(tmp_path, monkeypatch, limit, workers):
    (file := tmp_path / "grid.toml").write_text(GRID)
    chosen = []
    monkeypatch.setattr(devices, "MEMBERSHIP", tmp_path / "none")
    monkeypatch.setattr(devices, "cores", lambda: [0, 1, 2, 3])
    monkeypatch.setattr(pools, "LocalExecutor", lambda workers, cores: chosen.append(workers) or nullcontext())
    monkeypatch.setattr(pools, "outcomes", lambda executor, items: ())
    for name, value in limit.items():
        monkeypatch.setenv(name, value)
    covey.sweep(file, tmp_path / "out")
    assert chosen == [workers]


def test_workers_share_the_gpu_and_the_quota_and_the_caller_s_variables_stay_as_they_were(tmp_path, monkeypatch):
    (file := tmp_path / "grid.toml").write_text(GRID)
    given, at_start, start = [], [], jax.devices

    def popen(command, **options):
        given.append(options["env"])
        return subprocess.Popen([sys.executable, "-c", "raise SystemExit('not started')"], **options)

    monkeypatch.setattr(pools, "Popen", popen)
    monkeypatch.setattr(jax, "devices", lambda *x: at_start.append(os.environ.get(devices.PREALLOCATE)) or start(*x))
    monkeypatch.setattr(devices, "MEMBERSHIP", tmp_path / "none")
    monkeypatch.setattr(devices, "cores", lambda: list(range(64)))
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    for name in (devices.PREALLOCATE, "JAX_NUM_CPU_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    before = dict(os.environ)
    assert list(covey.sweep(file, tmp_path / "out").failed.values()) == ["not started"] * 2
    assert given == [before | {devices.PREALLOCATE: "false", "JAX_NUM_CPU_DEVICES": "3"}] * 2
    assert at_start[0] == "false" and dict(os.environ) == before


def test_workers_save_and_stop_without_a_signal_from_outside(tmp_path, monkeypatch):
    """As on Windows, where `terminate` kills."""
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    (file := tmp_path / "grid.toml").write_text(GRID.replace("24", "1e9"))
    run, tables = tmp_path / "run", plan(REGISTRY, file)[0].settings.tables()
    item = pools.WorkItem(runs={str(run): tables}, sources={}, trust=False, cwd=str(tmp_path), home=str(tmp_path))

    def interrupted(futures):
        while not (run / folder.METRICS).exists():
            assert not wait(futures, timeout=0.05).done
        time.sleep(0.5)  # for some updates after the first, which is always saved
        raise KeyboardInterrupt

    monkeypatch.setattr(pools, "as_completed", interrupted)
    with pytest.raises(KeyboardInterrupt), pools.LocalExecutor(1, cores()) as executor:
        next(pools.outcomes(executor, [item]))
    assert len(checkpoints.latest(run).log) > 1


def test_a_worker_loads_numpy_before_it_starts_a_thread_and_reads_no_standard_input_that_others_see():
    """Either would hang it on Windows."""
    program = """if True:
        import os, stat, sys, threading
        from covey.sweeps import worker
        def start(thread):
            print("numpy" in sys.modules, stat.S_ISFIFO(os.fstat(0).st_mode), flush=True)
            os._exit(0)
        threading.Thread.start = start
        worker.main()
    """
    done = subprocess.run([sys.executable, "-c", program], input='{"cores": []}', text=True, capture_output=True)
    assert done.stdout == "True False\n", done.stderr


def test_two_sweeps_cannot_share_a_folder(tmp_path):
    (file := tmp_path / "grid.toml").write_text(GRID)
    with FileLock(tmp_path / ".lock"), pytest.raises(covey.CoveyError, match="Another sweep is running"):
        covey.sweep(file, tmp_path)


def test_a_process_goes_on_to_a_short_run_s_other_seeds_and_a_crash_costs_one_run(tmp_path, monkeypatch):
    worker = f"""if True:
        import json, os, sys
        while (line := sys.stdin.readline().strip()) != {pools.END!r}:
            (name,) = json.loads(line)["runs"]
            print(name, os.getpid(), file=open("log", "a"), flush=True)
            if name == "a1":
                os.kill(os.getpid(), 9)
            print("a line with no end", {pools.DONE!r}, flush=True)
    """
    monkeypatch.setattr(
        pools, "Popen", lambda _, **options: subprocess.Popen([sys.executable, "-c", worker], **options)
    )
    runs = [{f"{task}{seed}": {"task": task, "run": {"seed": seed}}} for seed in range(3) for task in "ab"]
    items = [pools.WorkItem(runs=x, sources={}, trust=False, cwd=str(tmp_path), home=str(tmp_path)) for x in runs]

    def processes():
        with pools.LocalExecutor(1, cores()) as executor:
            failed = [name for item, failure in pools.outcomes(executor, items) if failure for name in item["runs"]]
        assert failed == ["a1"]
        lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
        (tmp_path / "log").unlink()
        return [" ".join(name for name, _ in own) for _, own in groupby(lines, lambda line: line[1])]

    assert processes() == ["a0 a1", "b0 b1 b2", "a2"]
    monkeypatch.setattr(pools, "SHORT_SECONDS", -1)
    assert processes() == ["a0", "b0", "a1", "b1", "a2", "b2"]


def test_a_process_that_cannot_start_costs_one_run(tmp_path, monkeypatch):
    (file := tmp_path / "grid.toml").write_text(GRID)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    failed = covey.sweep(file, tmp_path / "out", workers=1).failed
    assert len(failed) == 2 and all("FileNotFoundError" in reason for reason in failed.values())


def test_one_command_gives_the_table_and_a_shared_process_changes_no_result(tmp_path):
    (file := tmp_path / "grid.toml").write_text(GRID.replace("steps =", 'actor = ["trained", "constant"], steps ='))
    command = "sweep", file, "--out", tmp_path / "shared", "--workers", 1, "--report"
    assert "must end in .html" in covey_here(*command, "table.pdf").stderr and not (tmp_path / "shared").exists()
    done = covey_here(*command, tmp_path / "table.html")
    assert done.returncode == 0 and "table.marl-eval.json" in done.stdout, done.stderr
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert [(row["method"], row["seeds"]) for row in rows] == [("pqn", "2"), ("constant", "1")]
    file.write_text(GRID.replace("[0, 1]", "1"))
    (alone,) = covey.sweep(file, tmp_path / "alone").trained
    for name in (folder.WEIGHTS, folder.EVALUATION):
        assert (alone / name).read_bytes() == (tmp_path / "shared" / alone.name / name).read_bytes()
