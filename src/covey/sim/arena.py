"""An arena as a value, in metres. Importing this does not import JAX."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from covey.sim.maps import DistanceField


@dataclass(frozen=True)
class Arena:
    """A rectangle, which is about the origin unless it holds a map's free space."""

    width: float
    height: float
    centre: tuple[float, float] = (0.0, 0.0)
    walls: "DistanceField | None" = None

    @property
    def half(self) -> tuple[float, float]:
        return self.width / 2, self.height / 2

    @property
    def corners(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The lower left and the upper right."""
        (x, y), (right, top) = self.centre, self.half
        return (x - right, y - top), (x + right, y + top)

    @property
    def relative_size(self) -> tuple[float, float]:
        """Its width and height, as multiples of the Robotarium's."""
        return self.width / ROBOTARIUM_ARENA.width, self.height / ROBOTARIUM_ARENA.height

    def inset(self, margin: float) -> "Arena":
        """The part that is at least `margin` from every side."""
        return replace(self, width=self.width - 2 * margin, height=self.height - 2 * margin)


ROBOTARIUM_ARENA = Arena(3.2, 2.0)
