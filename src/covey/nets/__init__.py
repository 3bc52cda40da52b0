"""Policies: features, networks, and the two together."""

from covey.nets.user import FieldNetwork, RobotNetwork

__all__ = ["FieldNetwork", "RobotNetwork"]
