import os
import subprocess
import sys

import psutil
import pytest

from covey import devices

GB = 2**30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores and 64 GB. Call it with this process's cgroups, and their files."""
    monkeypatch.setattr(devices, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(devices, "CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "cores", lambda: list(range(16)))
    memory = psutil.virtual_memory()._replace(total=64 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def join(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return join


def version_1(group, quota, memory):
    cpu = {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000}
    return cpu | {f"memory/{group}/memory.limit_in_bytes": memory}


def version_2(group, quota, memory):
    return {f"{group}/cpu.max": f"{quota} 100000", f"{group}/memory.max": memory}


ONE, TWO = "5:cpuset:/other\n4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/", "0::/job/step"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (TWO, version_2("job/step", 250_000, 3 * GB), 3, 3),
        (TWO, version_2("job/step", "max", "max"), 16, 64),
        (TWO, version_2("job/step", 800_000, "max") | version_2("job", 10_000, GB), 1, 1),
        (TWO, version_2("job/step", 9_000_000, 99 * GB) | version_2("other", 100_000, GB), 16, 64),
        ("0::/", version_2(".", 200_000, 2 * GB), 2, 2),
        (ONE, version_1("job/step", 400_000, 5 * GB), 4, 5),
        (ONE, version_1("job/step", -1, 2**63 - 4096) | version_1("other", 100_000, GB), 16, 64),
        (ONE, version_1(".", 200_000, 2 * GB), 2, 2),  # a container sees its own group at the top
    ],
)
def test_the_tightest_cgroup_above_the_process_limits_it(machine, membership, files, cores, memory):
    machine(membership, files)
    assert (devices.core_count(), devices.memory_bytes()) == (cores, memory * GB)


@pytest.mark.parametrize(
    ("variables", "cores", "memory"),
    [
        ({}, 16, 64),
        ({"CPUS_PER_TASK": 2, "CPUS_ON_NODE": 8, "MEM_PER_CPU": 1024}, 2, 8),
        ({"CPUS_ON_NODE": 4, "MEM_PER_NODE": 3072}, 4, 3),
        ({"CPUS_PER_TASK": 32, "MEM_PER_NODE": 0}, 16, 64),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "plenty"}, 16, 64),
    ],
)
def test_so_does_a_slurm_job(machine, monkeypatch, variables, cores, memory):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (devices.core_count(), devices.memory_bytes()) == (cores, memory * GB)


@pytest.mark.slow
def test_jax_is_imported_only_to_be_given_a_device_for_each_core_of_the_quota():
    program = """if True:
        import sys
        from covey import devices
        assert "jax" not in sys.modules
        devices.cores, devices.MEMBERSHIP = lambda: list(range(16)), devices.Path("none")
        devices.use_cores()
        print(len(sys.modules["jax"].devices("cpu")))
    """
    env = {name: x for name, x in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"} | {"SLURM_CPUS_PER_TASK": "3"}
    done = subprocess.run([sys.executable, "-c", program], env=env, text=True, capture_output=True)
    assert done.stdout == "3\n", done.stderr
