"""What a team is asked to do. `task.py` has the interface."""

from covey.tasks import fields, lattices, shapes, steering, teams
from covey.tasks.arctic_transport import ArcticTransport
from covey.tasks.cluttered_navigation import ClutteredNavigation
from covey.tasks.discovery import Discovery
from covey.tasks.firefighting import Firefighting
from covey.tasks.foraging import Foraging
from covey.tasks.material_transport import MaterialTransport
from covey.tasks.material_transport_cash import MaterialTransportCash
from covey.tasks.mining import Mining
from covey.tasks.navigation import Navigation
from covey.tasks.predator_capture_prey import PredatorCapturePrey
from covey.tasks.predator_prey import PredatorPrey
from covey.tasks.rware import Rware
from covey.tasks.task import Moment, Task
from covey.tasks.warehouse import Warehouse

__all__ = ["Moment", "Task", "fields", "lattices", "shapes", "steering", "teams"]

BENCHMARK = (ArcticTransport, Discovery, MaterialTransport, Warehouse, Navigation, Foraging, PredatorPrey, Rware)
CASH = (Firefighting, Mining, MaterialTransportCash, PredatorCapturePrey)
TASKS: dict[str, type[Task]] = {task.name: task for task in (*BENCHMARK, *CASH, ClutteredNavigation)}
