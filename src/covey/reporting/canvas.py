"""The arena with a task's scene, the robots and their trails."""

from typing import SupportsFloat

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from covey import compiler
from covey.evaluation.scoring import caption
from covey.reporting.painter import Painter
from covey.tasks.declarations import Physics
from covey.tasks.shapes import INK, forms
from covey.tasks.task import Moment, Task, whole_scene

BORDER, CAPTION = 0.04, 0.16  # in metres, round the arena and below it
INCHES_PER_METRE = 2.5
STRIDE_SECONDS = 0.165  # between the points of a trail, and at least between frames

Path = Float[np.ndarray, "ticks robots 3"]

_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
BODY = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Canvas:
    def __init__(self, task: Task, example: Moment) -> None:
        self.task, self.dynamics = task, Physics.of(task).dynamics
        arena = self.dynamics.view.half
        self._view = compiler.jit(lambda now: (whole_scene(task, now), task.colours(now)))

        left, bottom = -arena[0] - BORDER, -arena[1] - CAPTION
        width, height = -2 * left, arena[1] + BORDER - bottom
        self.figure = Figure(figsize=(width * INCHES_PER_METRE, height * INCHES_PER_METRE), dpi=100)
        self._canvas = FigureCanvasAgg(self.figure)
        axes = self.figure.add_axes((0, 0, 1, 1), xlim=(left, left + width), ylim=(bottom, bottom + height))
        axes.set_axis_off()
        axes.add_patch(Rectangle((-arena[0], -arena[1]), 2 * arena[0], 2 * arena[1], fill=False, color=INK, lw=1.2))
        self._painter = Painter(axes, forms(self._view(example)[0]))
        self._trails = LineCollection([], linewidths=1.8, capstyle="butt", zorder=1)
        self._parts = [PolyCollection([], linewidths=0, facecolors=colour, zorder=2) for colour in ([INK], "k", "w")]
        for artist in (self._trails, *self._parts):
            axes.add_collection(artist, autolim=False)
        self._captions = [
            axes.text(x, bottom + CAPTION / 2, "", ha=side, va="center", color=INK, size=11, parse_math=False)
            for x, side in ((-arena[0], "left"), (arena[0], "right"))
        ]

    @property
    def stride(self) -> int:
        """The ticks between the points of a trail."""
        return max(int(STRIDE_SECONDS / self.dynamics.dt + 1e-6), 1)

    def draw(
        self, now: Moment, path: Path, trail_ticks: int, tick: int, score: SupportsFloat, episode_return: float
    ) -> None:
        """`path` ends where the robots are, at the episode's `tick`."""
        scene, colours = jax.device_get(self._view(now._replace(poses=path[-1])))
        self._painter.paint(jax.tree.leaves(scene))
        under, over = self.dynamics.outline
        for artist, outline in zip(self._parts, (under, BODY, over), strict=True):
            artist.set_verts(list(_placed(outline * self.dynamics.robot.radius, path[-1])))
        self._parts[1].set_facecolor(colours)
        self._draw_trails(path, trail_ticks, colours)
        self._captions[0].set_text(f"{self.task.name}   {tick * self.dynamics.dt:.0f} s")
        self._captions[1].set_text(caption(self.task, f"{round(float(score), 2):g}", f"{episode_return:.1f}", "   "))

    def image(self) -> Image.Image:
        self._canvas.draw()
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")

    def _draw_trails(self, path: Path, length: int, colours: Float[np.ndarray, "robots 3"]) -> None:
        tick = len(path) - 1
        ticks = np.arange(tick, max(tick - length, 0) - 1, -self.stride)[::-1]
        points = path[ticks, :, :2]
        segments = np.stack([points[:-1], points[1:]], axis=2)
        rgba = np.empty((*segments.shape[:2], 4))
        rgba[..., :3] = colours
        rgba[..., 3] = 0.85 - 0.7 * (tick - ticks[1:, None]) / length
        self._trails.set_segments(list(segments.reshape(-1, 2, 2)))
        self._trails.set_color(rgba.reshape(-1, 4))  # pyright: ignore[reportArgumentType]


def _placed(outline: Float[np.ndarray, "corners 2"], poses: Float[np.ndarray, "robots 3"]) -> np.ndarray:
    corners = (outline @ (1, 1j)) * np.exp(1j * poses[:, 2:]) + (poses[:, :2] @ (1, 1j))[:, None]
    return np.stack([corners.real, corners.imag], axis=-1)
