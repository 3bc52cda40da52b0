"""A Matplotlib backend with no window. It renders only when a script saves a figure or reads its pixels."""

import time
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        pass


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager  # pyright: ignore[reportAssignmentType]

    def draw(self) -> None:
        """Scripts call this so that they can measure the axes."""
        self.renderer = self.get_renderer()
        for axes in self.figure.axes:
            axes.apply_aspect()

    def draw_idle(self, *args: Any, **kwargs: Any) -> None:
        pass

    def buffer_rgba(self) -> memoryview:
        super().draw()
        return super().buffer_rgba()

    def tostring_argb(self) -> bytes:
        super().draw()
        return super().tostring_argb()

    def start_event_loop(self, timeout: float = 0) -> None:
        time.sleep(max(timeout, 0))
