import os

import jax
import pytest

from covey.sim import native

jax.config.update("jax_num_cpu_devices", 2)  # as training does when it is the first to use JAX

# These run thousands of small programs once each, and take twice as long if XLA optimises them.
MOSTLY_COMPILING = {"tasks", "nets", "draw", "deploy", "learn", "test_diversity", "test_report"}


@pytest.fixture(autouse=True)
def optimise_only_where_it_pays(request):
    quick = {request.path.parent.name, request.path.stem} & MOSTLY_COMPILING
    jax.config.update("jax_disable_most_optimizations", bool(quick))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Shared by the test workers and the commands that they start, and apart from the user's."""
    base = tmp_path_factory.getbasetemp()
    os.environ["COVEY_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture
def needs_native():
    if reason := native.obstacle():
        assert "CI" not in os.environ, reason
        pytest.skip(f"no native kernel: {reason}")


@pytest.fixture(params=["jax", "native"])
def kernel(request):
    if request.param == "native":
        request.getfixturevalue("needs_native")
    return request.param
