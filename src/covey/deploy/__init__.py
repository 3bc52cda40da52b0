"""A trained team as one NumPy script for the Robotarium."""
