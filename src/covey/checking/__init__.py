"""Finding mistakes in a task before it is trained."""
