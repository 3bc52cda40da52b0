import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import pytest
from support import DATA, covey_command

import covey
from covey.native import build
from covey.nets import kernel
from covey.sim.robotarium import kernel as native
from covey.sim.world import World

pytestmark = pytest.mark.slow

SPEED = ["speed", "navigation", "--envs", "2"]


def test_builds_that_overlap_replace_a_damaged_library_with_one_whole_one(needs_native, tmp_path, monkeypatch):
    (tmp_path / "kernel.cc").write_text('extern "C" [[gnu::visibility("default")]] int answer() { return 42; }')
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path))
    library = tmp_path / "kernels" / f"{build.fingerprint([*build.compiler(), *build.FLAGS], tmp_path)}.so"
    library.parent.mkdir()
    library.write_text("damaged")
    run, both = build._run, threading.Barrier(2, timeout=60)

    def in_step(command):
        said = run(command)
        assert library.read_bytes() == b"damaged"  # nobody can load half a library
        both.wait()
        return said

    monkeypatch.setattr(build, "_run", in_step)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: build.load(tmp_path).answer(), range(2))) == [42, 42]
    assert list(library.parent.iterdir()) == [library]


def test_a_new_process_loads_the_library_that_is_already_built(needs_native):
    library = Path(build.load(kernel.calls.LIBRARY.sources)._name)
    built = library.stat().st_mtime_ns
    load = "import covey.nets.kernel.calls as k, covey.native.build as b; print(b.load(k.LIBRARY.sources)._name)"
    assert subprocess.check_output([sys.executable, "-c", load], text=True).strip() == str(library)
    assert library.stat().st_mtime_ns == built


def test_another_jaxlib_source_or_processor_gets_another_library(needs_native, tmp_path, monkeypatch):
    command = [*build.compiler(), *build.FLAGS]
    seen, moved = [build.fingerprint(command, native.SOURCES)], shutil.copytree(native.SOURCES, tmp_path / "moved")
    monkeypatch.setattr(build, "HEADERS", shutil.copytree(build.HEADERS, tmp_path / "shared"))
    assert build.fingerprint(command, moved) == seen[0]
    for header in (moved / "robot.h", build.HEADERS / "lanes.h"):
        header.write_text("// edited")
        seen.append(build.fingerprint(command, moved))
    monkeypatch.setattr(build, "version", lambda _: "99.0")
    seen.append(build.fingerprint(command, moved))
    monkeypatch.setattr(build, "_run", lambda _: "#define __ANOTHER_PROCESSOR__ 1")
    seen.append(build.fingerprint(command, moved))
    assert len(set(seen)) == 5


def test_without_a_compiler_the_jax_path_runs_and_says_so(tmp_path):
    bare = {"PATH": str(tmp_path), "CXX": "", "JAX_PLATFORMS": "cpu"}
    done = covey_command(*SPEED, **bare)
    assert "(jax kernel" in done.stdout
    assert "no C++ compiler was found" in done.stdout
    refused = covey_command(*SPEED, "--kernel", "native", **bare)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no C++ compiler was found" in refused.stderr


def test_a_failed_build_gives_the_compiler_s_reason(needs_native, tmp_path, monkeypatch):
    (tmp_path / "kernel.cc").write_text("#error no vectors here")
    with pytest.raises(build.BuildError, match="no vectors here"):
        build.load(tmp_path)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(build.BuildError, match="no-such-compiler"):
        build.load(tmp_path)


def test_a_gpu_takes_the_jax_path(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert native.kernel(World(), 4) == "jax"
    with pytest.raises(covey.CoveyError, match="using a GPU"):
        native.kernel(World(kernel="native"), 4)


def test_64_bit_mode_takes_the_jax_path():
    with jax.enable_x64():
        assert covey.sim.follow([[0, 0, 0], [1, 0, 0]], [[[1, 0], [0, 0]]]).dtype == "float64"


def test_a_run_that_asked_for_the_native_kernel_opens_anywhere(tmp_path):
    settings = shutil.copytree(DATA / "format-1", tmp_path / "run") / "settings.toml"
    settings.write_text(settings.read_text().replace('"auto"', '"native"'))
    assert '"native"' in settings.read_text()
    assert covey.load(tmp_path / "run").env.world.kernel == "auto"


def test_the_jax_path_never_calls_the_host():
    env = covey.make("warehouse", world={"kernel": "jax"})
    state, _ = jax.eval_shape(env.reset, jax.random.key(0))
    program = jax.jit(env.step).trace(state, jax.numpy.zeros(4, int)).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in program
    assert "custom_call" not in program
