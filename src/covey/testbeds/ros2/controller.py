"""In a package, the exported controller takes this module's place."""

from covey.testbeds.controller import Controller

__all__ = ["Controller"]
