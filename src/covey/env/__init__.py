"""A task in a world."""

from covey.env.state import EnvState, Step
from covey.env.stepping import Env

__all__ = ["Env", "EnvState", "Step"]
