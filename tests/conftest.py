import gc
import os

import jax
import pytest

from covey.api.process import REGISTRY
from covey.sim import kernel as native
from covey.sim.control.tick import ControlLoop
from covey.sim.world import World

jax.config.update("jax_num_cpu_devices", 2)  # as training does on two cores, when it is the first to use JAX
jax.config.update("jax_enable_compilation_cache", False)  # or every program is hashed, though none is kept
jax.config.update("jax_traceback_in_locations_limit", 0)  # source lines in compiled programs, for profilers
gc.set_threshold(100_000)  # tracing makes many small objects

# Much of the tests' time is compilation. This jaxlib's older emitters are up to three times as quick at it, and
# splitting a program between threads only costs time when every core has a test worker.
if jax.__version_info__[:2] == (0, 10):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1")

# Tests run many small programs once each, and take twice as long if XLA optimises them. The comparison with the
# official simulator and one whole training are optimised all the same, as users' programs are.
OPTIMISED = {"test_reference", "test_example"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    seen = set()
    for item in (item for item in items if item.get_closest_marker("grid")):
        if item.function in seen:
            item.add_marker(pytest.mark.slow)
        seen.add(item.function)


@pytest.fixture(scope="module", autouse=True)
def compile_quickly(request):
    """In the commands that a test starts as well, so that they round as this process does."""
    quick = request.path.stem not in OPTIMISED
    jax.config.update("jax_disable_most_optimizations", quick)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(quick)


@pytest.fixture(scope="module", autouse=True)
def forget_compiled_programs():
    """Each holds memory maps, and XLA crashes when a process reaches Linux's limit of 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Shared by the test workers and the commands that they start, and apart from the user's."""
    base = tmp_path_factory.getbasetemp()
    os.environ["COVEY_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not change what a command prints."""
    monkeypatch.setattr("covey.api.progress.QUIET_SECONDS", 3600)


@pytest.fixture
def unshown(monkeypatch):
    """Training leaves out its picture and its script."""
    monkeypatch.setattr("covey.api.train._try", lambda run: None)


@pytest.fixture
def new_process():
    """Call it to forget every file that has been run, and every class that has been registered."""

    def forget():
        REGISTRY.known.clear()
        REGISTRY.modules.clear()

    forget()
    yield forget
    forget()


@pytest.fixture
def needs_native():
    if reason := native.library(ControlLoop(World()), 4).why_unavailable():
        assert "CI" not in os.environ, reason
        pytest.skip(f"no native kernel: {reason}")


@pytest.fixture(params=["jax", "native"])
def kernel(request):
    if request.param == "native":
        request.getfixturevalue("needs_native")
    return request.param
