"""The Robotarium, simulated: robot, controllers, safety filter and rejection rule."""

from covey.sim.robotarium.waypoints import follow

__all__ = ["follow"]
