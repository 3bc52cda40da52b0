"""Training: one rollout and one loop, shared by every algorithm."""
