"""Making one version importable as `rps`, with the names that the official modules have."""

import sys
from collections.abc import Collection
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from covey.testbeds.robotarium.rps.base import Harness, RobotariumBase

# Scripts rely on `import *` to pass on what the official modules import. These are the names that they get that way.
# A name that is not in LIGHT or HEAVY is defined in `rps` itself. A module's name stands for all that it defines.
REEXPORTED = {
    1: {
        "robotarium": "np math time plt patches ABC abstractmethod misc",
        "robotarium_abc": "np math time plt patches ABC abstractmethod misc RobotariumABC",
        "utilities.barrier_certificates": "np itertools matrix sparse dot qp options comb utilities.transformations",
        "utilities.barrier_certificates2": "np time matrix solvers solver2",
        "utilities.controllers": "np utilities.transformations",
        "utilities.graph": "np random_connectedGL delta_disk_neighbors",
        "utilities.misc": "np plt",
        "utilities.transformations": "np",
    },
    2: {
        "robotarium": "np time NDArray ARobotarium generate_random_poses generate_initial_poses create_at_pose "
        "determine_font_size create_uni_barrier_certificate create_pose_controller_hybrid simulate_distance_sensors",
        "robotarium_abc": "np math ABC abstractmethod Optional NDArray plt patches Line2D "
        "gternal_patch GTERNALRobotPatch",
        "patch_creation.gternal_patch": "np",
        "utilities.barrier_certificates": "np math warnings matrix sparse qp options create_si_to_uni_mapping "
        "create_uni_to_si_mapping",
        "utilities.controllers": "np utilities.transformations",
        "utilities.graph": "np",
        "utilities.misc": "np NDArray datetime random ARobotarium",
        "utilities.sensors": "np NDArray",
        "utilities.transformations": "np",
    },
}
LIGHT = {name: name for name in ("itertools", "math", "random", "time", "warnings")} | {
    "np": "numpy",
    "NDArray": "numpy.typing:NDArray",
    "ABC": "abc:ABC",
    "abstractmethod": "abc:abstractmethod",
    "Optional": "typing:Optional",
    "datetime": "datetime:datetime",
    **{name: f"{__package__}.v2.graph:{name}" for name in ("random_connectedGL", "delta_disk_neighbors")},
}
# These take long to import or may not be installed, so `import *` gives them only to a script that mentions them.
HEAVY = {
    "plt": "matplotlib.pyplot",
    "patches": "matplotlib.patches",
    "Line2D": "matplotlib.lines:Line2D",
    "matrix": "cvxopt:matrix",
    "sparse": "cvxopt:sparse",
    "dot": "cvxopt.blas:dot",
    "solvers": "cvxopt.solvers",
    "qp": "cvxopt.solvers:qp",
    "options": "cvxopt.solvers:options",
    "comb": "scipy.special:comb",
    "solver2": "quadprog",
}
CVXOPT_OPTIONS = {"show_progress": False, "reltol": 1e-2, "feastol": 1e-2, "maxiters": 50}


def install(version: int, harness: Harness, mentioned: Collection[str] = ()) -> None:
    """Replace any `rps` in `sys.modules`. `mentioned` holds the identifiers in the script's sources."""
    RobotariumBase._harness = harness
    for name in [x for x in sys.modules if x.partition(".")[0] == "rps"]:
        del sys.modules[name]
    modules = {name: _add(f"rps.{name}") for name in REEXPORTED[version]}
    own = {name: _defined(version, name) for name in modules}
    known = {"misc": modules["utilities.misc"]} | {k: v for names in own.values() for k, v in names.items()}
    for name, module in modules.items():
        reexported, names = REEXPORTED[version][name].split(), dict(own[name])
        for x in (x for x in reexported if x not in HEAVY):
            names |= own[x] if x in own else {x: resolve_name(LIGHT[x]) if x in LIGHT else known[x]}
        heavy = [x for x in reexported if x in HEAVY]
        public = [x for x in names if not x.startswith("_")] + [x for x in heavy if x in mentioned and _installed(x)]
        vars(module).update(names, __all__=public, __getattr__=_lazy_getattr(module, heavy))
    if "cvxopt" in mentioned and _installed("qp"):
        _configure_cvxopt()


def _add(name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    parent, _, child = name.rpartition(".")
    module.__spec__ = ModuleSpec(name, None)
    if parent:
        if parent not in sys.modules:
            _add(parent).__path__ = []
        setattr(sys.modules[parent], child, module)
    return module


def _defined(version: int, name: str) -> dict[str, Any]:
    """The functions and classes that the module of that name in `v1` or `v2` defines."""
    if (version, name) == (1, "robotarium_abc"):  # its class lies beside `Robotarium`
        return {}
    module = import_module(f"{__package__}.v{version}.{name.rpartition('.')[2]}")
    return {k: v for k, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__}


def _installed(name: str) -> bool:
    return find_spec(HEAVY[name].replace(":", ".").partition(".")[0]) is not None


def _lazy_getattr(module: ModuleType, names: list[str]) -> Any:
    def get(name: str) -> Any:
        if name not in names or not _installed(name):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)
        if HEAVY[name].startswith("cvxopt"):
            _configure_cvxopt()
        return resolve_name(HEAVY[name])

    return get


def _configure_cvxopt() -> None:
    """Importing the official barriers sets these for the script's own calls too. What the script has set stays."""
    options = resolve_name(HEAVY["options"])
    options.update(CVXOPT_OPTIONS | options)
