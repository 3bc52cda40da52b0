"""The Robotarium: its script, its own interface `rps`, and the runner of users' scripts."""
