"""Version 2.1 of `rps`."""
