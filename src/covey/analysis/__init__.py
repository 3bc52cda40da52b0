"""Playing a trained policy, and scoring it."""
