"""A task in a world."""

from covey.env.state import EnvState, Step
from covey.env.stepping import Env
from covey.env.teleports import MOVES_ROBOTS, moves_robots

__all__ = ["MOVES_ROBOTS", "Env", "EnvState", "Step", "moves_robots"]
