"""The `ros2` target: a package whose node runs the exported controller."""
