"""What a long job is doing. The command line shows it, and in Python it is only logged."""

import logging

LOG = logging.getLogger("covey.stages")


def begin(stage: str) -> None:
    """It lasts until the next begins. An empty one is for work that shows its own progress."""
    LOG.info("%s", stage)
