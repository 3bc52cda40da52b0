"""Turning what a user typed into tasks, networks, algorithms and settings."""
