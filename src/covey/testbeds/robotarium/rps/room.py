"""What surrounds a script's testbed: the disturbances, the figure, and whoever watches the experiment."""

from typing import TYPE_CHECKING, Any

from covey.sim.presets import Disturbances
from covey.testbeds.robotarium.constants import ARENA

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Room:
    """A testbed calls these methods, and a subclass overrides them to watch it."""

    def __init__(self, disturbances: Disturbances = Disturbances(), seed: int = 0) -> None:  # noqa: B008
        self.disturbances, self.seed = disturbances, seed
        self.testbeds: list[Any] = []

    def requested(self, robots: int) -> None:
        """A testbed is about to be made, which may fail for so many robots."""

    def constructed(self, testbed: Any) -> None:
        """The testbed has its poses, and the start-up has not begun."""

    def stepped(self, testbed: Any) -> None:
        """A tick has passed, in the start-up or after it."""

    def axes(self, testbed: Any) -> "Axes":
        """The axes that the script draws on. A testbed asks once, when the script first uses them."""
        import matplotlib.pyplot as plt

        x, y = ARENA[0] + 0.05, ARENA[1] + 0.05
        axes = plt.figure(figsize=(5 * x, 5 * y)).add_axes((0, 0, 1, 1), xlim=(-x, x), ylim=(-y, y), aspect="equal")
        axes.set_axis_off()
        return axes

    def refuse(self, message: str) -> None:
        """The script sent velocities that are not finite."""
        raise ValueError(message)

    def ids_ignored(self) -> None:
        """Version 1's `set_velocities` got other ids than 0 to N - 1, which version 2 would obey."""
