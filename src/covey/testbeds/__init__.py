"""Where a trained team runs outside Covey, and what its results say about the robots."""
