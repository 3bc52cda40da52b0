"""`rps.patch_creation.gternal_patch`: a robot that a script can draw itself. Its shape is that of Covey's pictures."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from covey.sim.robots import ARROW, WHEELS
from covey.testbeds.robotarium.constants import ROBOT


@dataclass
class GTERNALPatchData:
    vertices: Annotated[np.ndarray, "vertices 2"]  # as officially, of a robot that faces +y
    faces: list[Annotated[np.ndarray, "corners"]]
    colors: Annotated[np.ndarray, "faces 3"]


def gternal_patch() -> GTERNALPatchData:
    """The wheels, the body, and an arrow that serves as the LED."""
    parts = [np.array(WHEELS) @ [1, 1j], np.exp(2j * np.pi * np.arange(24) / 24), np.array(ARROW) @ [1, 1j]]
    points = 1j * ROBOT.radius * np.concatenate(parts)
    faces = np.split(np.arange(len(points)), np.cumsum([len(x) for x in parts[:-1]]))
    return GTERNALPatchData(np.column_stack([points.real, points.imag]), faces, np.outer([0.1, 0.7, 0], np.ones(3)))


class GTERNALRobotPatch:
    def __init__(self, axes: Any, pose: Any, patch_data: GTERNALPatchData | None = None) -> None:
        self._data = patch_data or gternal_patch()
        self._patches = [axes.fill([0], [0], color=colour, zorder=2)[0] for colour in self._data.colors]
        self.set_pose(pose)

    def set_pose(self, pose: Annotated[np.ndarray, "3"]) -> None:
        x, y, heading = np.ravel(pose)
        points = x + 1j * y - 1j * np.exp(1j * heading) * (self._data.vertices @ [1, 1j])
        for part, face in zip(self._patches, self._data.faces, strict=True):
            part.set_xy(np.column_stack([points.real, points.imag])[face])

    def set_led(self, rgb: Annotated[np.ndarray, "3"]) -> None:
        self._patches[-1].set_color(np.clip(np.divide(rgb, 255), 0, 1))

    def set_zorder(self, zorder: float) -> None:
        for part in self._patches:
            part.set_zorder(zorder)
