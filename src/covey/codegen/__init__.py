"""Writing traced JAX functions as NumPy source, and checking that the two agree."""
