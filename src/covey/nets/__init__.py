"""Policies: features, networks, and the two together."""
