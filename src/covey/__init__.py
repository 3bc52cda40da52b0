"""Covey trains teams of unlike robots in a fast simulation of the Robotarium.

The functions do what the commands do. They print nothing unless asked for a progress bar, and they warn through the
logger `covey`. A mistake that the user can correct raises `covey.CoveyError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covey.errors import CoveyError

if TYPE_CHECKING:
    from covey import adapters, algorithms, nets, sim, tasks
    from covey.actors.match import Sides
    from covey.actors.scripted import actor
    from covey.api.check import check
    from covey.api.compare import compare
    from covey.api.policies import evaluate, export, render
    from covey.api.process import load, make, register
    from covey.api.report import report
    from covey.api.robustness import robustness
    from covey.api.sweep import sweep
    from covey.api.train import resume, train

__version__ = "0.3.0"
__all__ = [
    "CoveyError",
    "Sides",
    "actor",
    "adapters",
    "algorithms",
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
    "Sides": "covey.actors.match",
    "actor": "covey.actors.scripted",
    "check": "covey.api.check",
    "compare": "covey.api.compare",
    "evaluate": "covey.api.policies",
    "export": "covey.api.policies",
    "render": "covey.api.policies",
    "report": "covey.api.report",
    "robustness": "covey.api.robustness",
    "sweep": "covey.api.sweep",
    "train": "covey.api.train",
    "resume": "covey.api.train",
    "register": "covey.api.process",
    "load": "covey.api.process",
    "make": "covey.api.process",
}


def __getattr__(name: str) -> Any:
    if name in ("adapters", "algorithms", "nets", "sim", "tasks"):
        return import_module(f"covey.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'covey' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
