"""Policies: features, networks, and the two together."""

from covey.nets.user import FieldNetwork, MessageNetwork, RobotNetwork

__all__ = ["FieldNetwork", "MessageNetwork", "RobotNetwork"]
