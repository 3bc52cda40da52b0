"""Policies: features, networks, and the two together."""

from covey.nets.own import RobotNetwork

__all__ = ["RobotNetwork"]
