"""An arena as a value, in metres. Importing this does not import JAX."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Arena:
    """A rectangle about the origin."""

    width: float
    height: float

    @property
    def half(self) -> tuple[float, float]:
        """Half of its width and height, which is its upper right corner."""
        return self.width / 2, self.height / 2

    def inset(self, margin: float) -> "Arena":
        """The part that is at least `margin` from every wall."""
        return Arena(self.width - 2 * margin, self.height - 2 * margin)


ROBOTARIUM_ARENA = Arena(3.2, 2.0)
