"""The Robotarium: the exported `script` and its `result`, the `rps` package, and the `runner` of users' scripts."""
