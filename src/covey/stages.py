"""Naming what a long job is doing, for the progress display. Without a display, nothing is shown."""

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str], object]] = ContextVar("stage_listener", default=lambda stage: None)


def begin(stage: str) -> None:
    """A stage lasts until the next begins. Pass an empty name for work that shows its own progress."""
    LISTENER.get()(stage)
