"""Covey in other libraries' terms. `jaxmarl`, `pettingzoo` and `torchrl` need the extras of their names."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("jaxmarl", "pettingzoo", "torchrl", "vector"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
