from dataclasses import dataclass

from covey.sim.world import World
from covey.tasks.builtin.arctic_transport import ArcticTransport, avoid_wrong_terrain
from covey.tasks.declarations import Benchmark, Physics
from covey.tasks.task import Horizon


@dataclass(frozen=True, kw_only=True)
class ArcticTransportV2(ArcticTransport):
    """Two drones scout routes for an ice robot that cannot cross water and a water robot that cannot cross ice."""

    name = "arctic-transport-v2"
    benchmark = Benchmark(upper_bound=lambda task: 1.0)  # success is a share of the episodes
    # On routes one tile wide, robots must turn tightly, and pass closer than the robust barrier lets them.
    physics = Physics(world=World(barrier="standard", controller="point"), limit_targets=avoid_wrong_terrain)

    horizon: Horizon = 28
    impassable: bool = True
