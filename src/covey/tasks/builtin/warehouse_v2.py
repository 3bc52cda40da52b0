from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from covey.sim.robots import TICK
from covey.tasks import teams
from covey.tasks.builtin import warehouse
from covey.tasks.builtin.floor import ROBOT, TESTBED_ROBOTS
from covey.tasks.builtin.warehouse import CAPACITIES, ZONE_EDGE, Warehouse, start_sites
from covey.tasks.declarations import Benchmark
from covey.tasks.task import Horizon


def max_deliveries(task: Warehouse) -> float:
    """The mean deliveries at the wheels' top speed, since a robot can be pushed faster than its step length allows.

    A robot must reach the loading zone, cross once for its first delivery, and cross twice for each later one.
    """
    step = ROBOT.max_speed * TICK * task.ticks
    first = np.maximum(np.ceil((ZONE_EDGE - start_sites(task.doorway)[:, 0]) / step), 1)
    crossings = np.maximum(task.horizon - first, 0) // np.ceil(2 * ZONE_EDGE / step)
    capacities = (1,)
    if task.fleet == "drawn":
        capacities = np.array(task.teams)[..., 3] if task.teams and task.team == "train" else CAPACITIES[task.team]
    return float(task.robots * np.mean(capacities) * ((crossings + 1) // 2).mean())


@dataclass(frozen=True, kw_only=True)
class WarehouseV2(Warehouse):
    """Robots of different speeds and capacities carry loads through a doorway that fits one robot."""

    name = "warehouse-v2"
    benchmark = Benchmark(upper_bound=max_deliveries)

    robots: Annotated[int, Interval(ge=1, le=TESTBED_ROBOTS)] = 6
    horizon: Horizon = 280
    visibility: teams.Visibility = "full"
    doorway: warehouse.DoorwayWidth = 0.4
    fleet: warehouse.Fleet = "drawn"
    observation: warehouse.Observation = "goals"
    progress_reward: warehouse.ProgressReward = 20.0
