"""Finding mistakes in a task, a network or an algorithm before it is trained."""
