"""JaxRobotarium's results (see `docs/reference/sources.md`). Success rates, to two places, are from its logs."""

from collections.abc import Mapping
from dataclasses import replace

from covey.env import Env
from covey.sim.world import World
from covey.tasks import TASKS, Task
from covey.tasks.declarations import Benchmark, Physics

ALGORITHMS = ("pqn", "qmix", "mappo", "ippo")
SCORES = {
    "arctic-transport": (1.0, 0.99, 0.99, 0.98),
    "discovery": (5.1, 5.6, 4.5, 5.7),
    "material-transport": (65.1, 4.2, 15.7, 17.1),
    "warehouse": (1.7, 0.9, 0.0, 1.7),
    "navigation": (0.59, 0.82, 0.95, 0.97),
    "foraging": (0.3, 0.8, 0.1, 1.3),
    "predator-prey": (5.9, 0.6, 1.1, 4.7),
    "rware": (5.9, 3.6, 0.0, 1.1),
}
RETURNS = {
    "arctic-transport": (-3.6, -3.4, -3.5, -3.5),
    "discovery": (26.6, 29.8, 24.1, 30.0),
    "material-transport": (-5.0, 4.6, 1.3, 1.3),
    "warehouse": (8.4, 6.1, 3.9, 8.0),
    "navigation": (-18.3, -17.0, -13.7, -12.7),
    "foraging": (1.8, 4.5, 0.3, 7.1),
    "predator-prey": (58.8, 6.3, 11.0, 46.9),
    "rware": (5.9, 3.6, 0.0, 1.1),
}


def bests(task: type[Task]) -> Mapping[str, float]:
    """The best published results. A subclass has none, since it may have changed any rule."""
    return Benchmark.of(task).published if task in TASKS.values() else {}


def comparable(env: Env) -> bool:
    """Whether the environment has the published rules. The kernel and the solver iterations do not count."""
    world = replace(env.world, kernel=World.kernel, sweeps=World.sweeps, compensate=World.compensate)
    task = type(env.task)
    return bool(bests(task)) and (env.task, world, env.period) == (
        task(**Benchmark.of(task).options),
        Physics.of(task).world,
        None,
    )


def result(env: Env, algorithm: str) -> tuple[float, float] | None:
    """The headline score and the return."""
    if not comparable(env) or env.task.name not in SCORES or algorithm not in ALGORITHMS:
        return None
    return SCORES[env.task.name][ALGORITHMS.index(algorithm)], RETURNS[env.task.name][ALGORITHMS.index(algorithm)]
