"""The steps that a command strings together."""
