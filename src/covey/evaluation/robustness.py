"""The standard ladder of disturbances."""

from dataclasses import replace

from covey.env import Env
from covey.sim.world import DISTURBANCES

# Action noise, pose noise, latency and wheel error. The severe step's action noise is JaxRobotarium's.
_STEPS = {
    "none": (0.0, 0.0, 0, 0.0),
    "mild": (0.0, 0.005, 3, 0.05),
    "moderate": (0.03, 0.01, 6, 0.1),
    "severe": (0.1, 0.02, 12, 0.2),
}
LADDER = {name: dict(zip(DISTURBANCES, sizes, strict=True)) for name, sizes in _STEPS.items()}


def at_step(env: Env, step: str) -> Env:
    """The step takes the place of whatever disturbances the world had."""
    return Env(env.task, replace(env.world.undisturbed(), **LADDER[step]))
