"""The functions that `covey` exports, which the commands call."""
