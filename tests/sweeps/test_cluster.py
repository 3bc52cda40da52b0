"""Several hosts and a Dask cluster, as real processes on the loopback interface."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest
from jax.flatten_util import ravel_pytree
from support import TINY, as_flags, ended, start_command, wait_for

import covey
from covey.api.new import new
from covey.runs import checkpoints, folder
from covey.sweeps import pools

pytestmark = pytest.mark.slow


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def named_for_loopback():
    """JAX's CPU collectives listen wherever the machine's name points."""
    lines = [line.split("#")[0].split() for line in Path("/etc/hosts").read_text().splitlines()]
    addresses = [words[0] for words in lines if socket.gethostname() in words[1:]]
    return addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)


def two_hosts(*arguments):
    """One is told which it is by Slurm's variables, and the other by flags. They have different numbers of cores."""
    command = (*arguments, "--coordinator", free_address())
    return [
        start_command(*command, JAX_NUM_CPU_DEVICES="1", SLURM_NTASKS="2", SLURM_PROCID="0"),
        start_command(*command, "--hosts", 2, "--host", 1, JAX_NUM_CPU_DEVICES="2"),
    ]


@pytest.mark.skipif(not named_for_loopback(), reason="this machine's name is not on the loopback interface")
def test_two_hosts_stop_together_resume_and_learn_what_one_does(tmp_path, unshown):
    train_state = {"net": {"name": "mlp", "width": 32}, "algo": {"envs": 16, "rollout": 5, "time_limit": "ending"}}
    settings, run = TINY | train_state | {"run.steps": 30_000, "run.eval_every": 5000}, tmp_path / "two"
    hosts = two_hosts("train", "navigation", *as_flags(settings), "--out", run)
    try:
        wait_for(lambda: checkpoints.listed(run), hosts[0])
        listening = [x.laddr.ip for host in hosts for x in psutil.Process(host.pid).net_connections() if not x.raddr]
        hosts[1].terminate()
        assert [ended(host).returncode for host in hosts] == [130, 143]
        assert listening and all(ip.removeprefix("::ffff:").startswith("127.") or ip == "::1" for ip in listening)
        assert not folder.finished(run)
        hosts = two_hosts("resume", run)
        leader, follower = map(ended, hosts)
    finally:
        for host in hosts:
            host.kill()
    assert (leader.returncode, follower.returncode) == (0, 0), leader.stderr + follower.stderr
    assert "success" in leader.stdout and "success" not in follower.stdout + follower.stderr
    assert json.loads((run / folder.MANIFEST).read_text())["hosts"] == 2
    assert (run / "experiment.py").exists()

    log = []
    one = covey.train("navigation", settings=settings, out=tmp_path / "one", progress=log.append)
    returns = [update.scores["return"] for update in log if update.episodes]
    assert np.mean(returns[-50:]) > np.mean(returns[:50]) + 0.3
    np.testing.assert_allclose(ravel_pytree(covey.load(run))[0], ravel_pytree(one.policy)[0], atol=1e-3)
    np.testing.assert_allclose(folder.read_history(run)["eval/return"], one.history()["eval/return"], atol=0.1)


HOST = """
import json, sys
import psutil
from covey.training import hosts, loop, memory
from covey.api.process import REGISTRY
from covey.config.resolution import resolve

def connections():
    return sorted(x.raddr.port for x in psutil.Process().net_connections() if x.raddr)

unchanged = []
hosts.join(sys.argv[1], 2, int(sys.argv[2]))
joined, room = connections(), memory.capacity()
unchanged.append(connections() == joined)
net, algo = {"net.name": "mlp", "net.width": 4, "net.features": "raw"}, {"algo.envs": 8, "algo.rollout": 2}
more = {"algo.shards": 4, "algo.minibatches": 1, "world.barrier": "none"}
settings = resolve(REGISTRY, "navigation", None, net | algo | more)
training = loop.Training(settings.env, settings.net, settings.algo, {0: None}, 1)
ready = connections()
training.advance(), training.states()
unchanged.append(connections() == ready)
print(json.dumps([room, unchanged, len(ready) > len(joined), hosts.on_leader(lambda: sys.argv[2])]))
"""


@pytest.mark.skipif(not named_for_loopback(), reason="this machine's name is not on the loopback interface")
def test_unlike_hosts_agree_on_memory_and_connect_before_they_compile():
    """Gloo's limit of 30 s is on making connections, so none may be left for the first update to make."""
    address = free_address()
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", HOST, address, str(host)],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": cores, "SLURM_MEM_PER_NODE": megabytes},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for host, (cores, megabytes) in enumerate([("3", "900"), ("2", "700")])
    ]
    try:
        for done in map(ended, hosts):
            assert done.returncode == 0, done.stderr
            assert json.loads(done.stdout.splitlines()[-1]) == [2 * 700 * 2**20, [True, True], True, "0"]
    finally:
        for host in hosts:
            host.kill()


GRID = """
task = { name = "my task.py", robots = 2, horizon = 4 }
net = { name = "mlp", width = 4, features = "raw" }
algo = { envs = 8, shards = 1, rollout = 4 }
run = { seed = [0, 1], steps = 30_000, eval_episodes = 3, checkpoint_seconds = 0.1 }
"""


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two workers."""
    address, local = free_address(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", f"tcp://{address}", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    roles = [["scheduler", "--port", address.partition(":")[2]], worker, worker]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *local], stderr=subprocess.DEVNULL) for role in roles
    ]
    yield f"tcp://{address}", processes[1:]
    for process in processes:
        process.kill()
        process.wait()


def test_a_dask_sweep_of_a_task_file_finishes_after_a_worker_is_killed(cluster, tmp_path, monkeypatch):
    (scheduler, workers), home = cluster, tmp_path / "runs"
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 60)
    new(str(tmp_path / "my task"))
    (file := tmp_path / "grid.toml").write_text(GRID)
    with ThreadPoolExecutor(1) as pool:
        sweeping = pool.submit(covey.sweep, file, home, scheduler=scheduler)

        def training():
            """The worker that holds a run with some checkpoints, and that run."""
            assert not sweeping.done(), sweeping.result()
            runs = {
                run / ".lock": run for run in folder.runs_in(home, folder.STARTED) if len(checkpoints.listed(run)) > 1
            }
            for worker in workers if runs else ():
                for child in psutil.Process(worker.pid).children():
                    found.extend((worker, runs[x]) for x in runs if str(x) in [f.path for f in child.open_files()])
            return found

        found = []
        wait_for(training, workers[0])
        victim, run = found[0]
        saved = (run / folder.METRICS).read_text()
        victim.kill()
        assert not folder.finished(run)
        swept = sweeping.result(timeout=600)
    assert (len(swept.trained), swept.failed) == (2, {})
    assert (run / folder.METRICS).read_text().startswith(saved)  # its seconds too, so it was not trained afresh


def test_runs_fail_with_a_reason_if_the_scheduler_stops(tmp_path):
    item = pools.WorkItem(runs={}, sources={}, trust=False, cwd=str(tmp_path), home=str(tmp_path))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=0, **local) as cluster,
        pools.dask_pool(cluster.scheduler_address) as (executor, _),
        ThreadPoolExecutor(1) as pool,
    ):
        ended = pool.submit(list, pools.outcomes(executor, [item]))
        while not cluster.scheduler.tasks:
            assert not wait([ended], timeout=0.02).done
        cluster.close()
        ((_, failure),) = ended.result(timeout=120)
    assert "the scheduler has stopped" in failure


def test_a_worker_that_cannot_see_the_sweep_s_folder_says_so(tmp_path):
    item = pools.WorkItem(runs={}, sources={}, trust=False, cwd=str(tmp_path), home=str(tmp_path / "elsewhere"))
    assert "file system that the workers share" in pools.run_item(item)


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    (file := tmp_path / "grid.toml").write_text("task.name = 'navigation'")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(covey.CoveyError, match="No Dask scheduler answers"):
            covey.sweep(file, tmp_path / "out", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
