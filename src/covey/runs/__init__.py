"""Settings, tuned recipes, and the run folder."""
