"""Code that runs without JAX or Covey, on Python 3.10: parts of the exported script, and its dry run."""
