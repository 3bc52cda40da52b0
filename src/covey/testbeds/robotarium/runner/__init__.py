"""`covey run`: a script written for the Robotarium's `rps` package, run unchanged. Nothing here imports JAX."""
