"""The run folder: reading it, writing it, and training it to its end."""
