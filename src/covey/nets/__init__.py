"""Policies: features, networks, and the two together."""

from covey.nets.user import RobotNetwork

__all__ = ["RobotNetwork"]
