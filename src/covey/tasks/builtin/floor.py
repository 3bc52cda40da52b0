"""The Robotarium, for the tasks that are laid out on its floor."""

from covey.sim.robots import ROBOTARIUM_FLEET_SIZE
from covey.sim.wheeled import Wheeled

ROBOT = Wheeled().robot
ARENA = Wheeled().arena.half
WAYPOINT_BOX = Wheeled().waypoint_box.half
TESTBED_ROBOTS = ROBOTARIUM_FLEET_SIZE
