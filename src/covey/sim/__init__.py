"""How robots move: the simulated Robotarium with its safety filter, and the particle world."""

from covey.sim.robotarium.waypoints import follow

__all__ = ["follow"]
