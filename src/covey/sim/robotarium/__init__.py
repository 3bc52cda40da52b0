"""The Robotarium's robot, controllers, safety filter and rejection rule."""
