"""Covey trains teams of unlike robots in a fast simulation of the Robotarium. `docs/python.md` lists the interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covey.errors import CoveyError

if TYPE_CHECKING:
    from covey import adapters, nets, sim, tasks
    from covey.jobs.check import check
    from covey.jobs.compare import compare
    from covey.jobs.policies import evaluate, export, render
    from covey.jobs.report import report
    from covey.jobs.robustness import robustness
    from covey.jobs.sweep import sweep
    from covey.jobs.train import resume, train
    from covey.runs.folder import load
    from covey.runs.plugins import register
    from covey.runs.settings import make

__version__ = "0.1.0"
__all__ = [
    "CoveyError",
    "adapters",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "make",
    "nets",
    "register",
    "render",
    "report",
    "resume",
    "robustness",
    "sim",
    "sweep",
    "tasks",
    "train",
]

# Imported on first use, so that `covey --help` does not wait for JAX.
_HOMES = {
    "check": "covey.jobs.check",
    "compare": "covey.jobs.compare",
    "evaluate": "covey.jobs.policies",
    "export": "covey.jobs.policies",
    "render": "covey.jobs.policies",
    "report": "covey.jobs.report",
    "robustness": "covey.jobs.robustness",
    "sweep": "covey.jobs.sweep",
    "train": "covey.jobs.train",
    "resume": "covey.jobs.train",
    "register": "covey.runs.plugins",
    "load": "covey.runs.folder",
    "make": "covey.runs.settings",
}


def __getattr__(name: str) -> Any:
    if name in ("adapters", "nets", "sim", "tasks"):
        return import_module(f"covey.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'covey' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
