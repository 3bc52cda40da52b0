"""What a team is asked to do. `task.py` has the interface."""

from covey.tasks.navigation import Navigation
from covey.tasks.task import Task
from covey.tasks.warehouse import Warehouse

TASKS: dict[str, type[Task]] = {task.name: task for task in (Navigation, Warehouse)}
