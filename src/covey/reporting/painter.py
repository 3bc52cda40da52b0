"""A task's scene on Matplotlib axes. Exported scripts carry a copy, so this imports nothing of Covey or JAX."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path as Outline
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

X_AXIS, Y_AXIS = np.eye(2)


def outline_of_text(text: str) -> Outline:
    """The outline is centred and one unit high, so that a label is sized in metres on any figure."""
    # Matplotlib fails on a text with no outline at all, and spaces and format characters have none.
    if all(letter.isspace() or unicodedata.category(letter) == "Cf" for letter in text):
        return Outline(np.zeros((0, 2)))
    letters = TextPath((0, 0), text.replace("$", r"\$"), size=1)
    return letters.transformed(Affine2D().translate(-sum(letters.get_extents().intervalx) / 2, -0.3))


class Placed(PathCollection):
    """Outlines that are each placed by a matrix, which is much quicker than making new outlines for every frame."""

    matrices = np.empty((0, 3, 3))

    def place(self, outlines: Sequence[Outline], x_axes: np.ndarray, y_axes: np.ndarray, origins: np.ndarray) -> None:
        self.matrices = np.zeros((len(outlines), 3, 3))
        self.matrices[:, :2, 0], self.matrices[:, :2, 1], self.matrices[:, :2, 2] = x_axes, y_axes, origins
        self.matrices[:, 2, 2] = 1
        self.set_paths(outlines)

    def get_transforms(self) -> np.ndarray:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.matrices


class Painter:
    """`forms` has each group's form and texts. A scene has four arrays a group: centres, sizes, colours, texts."""

    def __init__(self, axes: Axes, forms: Sequence[tuple[str, Sequence[str]]]) -> None:
        box, disc = Outline.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5)), Outline.circle(radius=0.5)
        line, self.groups = Outline([(-0.5, -0.5), (0.5, 0.5)]), []
        self.painted: dict[int, list[bytes]] = {}  # most groups keep their places or their colours
        for form, texts in forms:
            outlines = [outline_of_text(text) for text in texts] or [{"box": box, "line": line}.get(form, disc)]
            width = {"ring": 1.5, "line": 4}.get(form)
            artist = Placed([], facecolors="none", edgecolors="none", linewidths=width or 1.5, zorder=0.5)
            axes.add_collection(artist, autolim=False)
            self.groups.append((artist, outlines, artist.set_edgecolor if width else artist.set_facecolor))

    def paint(self, scene: Sequence[np.ndarray]) -> None:
        for index, (artist, outlines, set_colours) in enumerate(self.groups):
            centres, sizes, colours, texts = scene[4 * index : 4 * index + 4]
            before = self.painted.get(index, [])
            now = self.painted[index] = [np.asarray(x).tobytes() for x in (colours, centres, sizes, texts)]
            if now[1:] != before[1:]:
                artist.place([outlines[text] for text in texts], sizes * X_AXIS, sizes * Y_AXIS, centres)
            if now[:1] != before[:1]:
                set_colours(np.clip(colours, 0, 1))
