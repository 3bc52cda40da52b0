"""How robots move: wheeled robots with their safety filter, and the particle world.

The functions here are pure, take arrays with a row for each robot, and work under `jit`, `vmap` and `grad`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covey.compiler import jit
    from covey.sim.functions.control import (
        look_ahead,
        move,
        pose_controller,
        position_controller,
        si_position_controller,
        si_to_uni,
        uni_to_si,
    )
    from covey.sim.functions.filters import barrier, si_barrier
    from covey.sim.functions.waypoints import follow

__all__ = [
    "barrier",
    "follow",
    "jit",
    "look_ahead",
    "move",
    "pose_controller",
    "position_controller",
    "si_barrier",
    "si_position_controller",
    "si_to_uni",
    "uni_to_si",
]
_MODULES = dict.fromkeys(__all__, "sim.functions.control") | {
    "barrier": "sim.functions.filters",
    "si_barrier": "sim.functions.filters",
    "follow": "sim.functions.waypoints",
    "jit": "compiler",
}


def __getattr__(name: str) -> Any:
    """JAX is imported on first use, because `covey run` reads this package's robot and settings without it."""
    if name in _MODULES:
        return getattr(import_module(f"covey.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
