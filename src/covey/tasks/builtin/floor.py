"""The Robotarium, for the tasks that are laid out on its floor."""

from covey.sim.arena import ROBOTARIUM_ARENA
from covey.sim.robots import ROBOTARIUM_FLEET_SIZE, ROBOTARIUM_ROBOT
from covey.sim.wheeled import Wheeled

ROBOT = ROBOTARIUM_ROBOT
ARENA = ROBOTARIUM_ARENA.half
WAYPOINT_BOX = Wheeled().waypoint_box(ROBOTARIUM_ARENA, ROBOT).half
TESTBED_ROBOTS = ROBOTARIUM_FLEET_SIZE
