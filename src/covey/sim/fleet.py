"""The models that a team's robots are drawn from. Importing this does not import JAX."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from covey.sim.robots import Robot

BODY = ("radius", "max_speed", "max_turn_rate", "wheel_base", "max_acceleration", "lag")  # which may have ranges


class Model(NamedTuple):
    """Each episode draws a robot's figures between those of `low` and `high`, which are equal for a real robot."""

    low: Robot
    high: Robot


@dataclass(frozen=True)
class Fleet:
    models: tuple[Model, ...]  # dealt to the robots in turn

    @property
    def drawn(self) -> bool:
        return any(low != high for low, high in self.models)

    @cached_property
    def largest(self) -> Robot:
        """A robot with the greatest value of each figure, which tasks and features are scaled by."""
        return self._extreme(max)

    @cached_property
    def smallest(self) -> Robot:
        return self._extreme(min)

    @property
    def varying(self) -> list[str]:
        """The figures in which robots may differ."""
        return [name for name in (*BODY, "holonomic") if not self.agrees_on(name)]

    def agrees_on(self, *names: str) -> bool:
        return len({tuple(getattr(robot, name) for name in names) for robot in self._robots}) == 1

    def dealt(self, robots: int) -> list[Model]:
        return [self.models[index % len(self.models)] for index in range(robots)]

    @property
    def _robots(self) -> list[Robot]:
        return [robot for model in self.models for robot in model]

    def _extreme(self, pick: Callable) -> Robot:
        """The Robotarium's collision rule holds only among its own robots."""
        figures = {name: pick(getattr(robot, name) for robot in self._robots) for name in (*BODY, "drive")}
        return replace(self._robots[0], **figures, collision_reach=min(x.collision_reach for x in self._robots))
