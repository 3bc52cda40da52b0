"""The simulator without a task: six robots cross a circle, and the barrier keeps them apart."""

import numpy as np

import covey

angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
positions = 0.8 * np.column_stack([np.cos(angles), np.sin(angles)])
poses = np.column_stack([positions, angles + 2.5])

path = covey.sim.follow(poses, -positions[None], ticks=3000)  # [1, 3000, 6, 3]
print(f"furthest from its goal: {np.linalg.norm(path[0, -1, :, :2] + positions, axis=1).max():.3f} m")
