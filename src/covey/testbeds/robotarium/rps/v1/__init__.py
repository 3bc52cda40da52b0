"""Version 1 of `rps`, as it stood in 2025."""
