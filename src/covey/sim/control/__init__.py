"""From a goal to a safe command: controllers, barriers and their solver, the guard, compensation, and one tick."""
