"""Building and loading C++. Each kernel lies beside the JAX code that defines it."""
