"""The Robotarium's `rps` package, versions 2 and 1, in NumPy. Importing it imports neither JAX nor Matplotlib.

Names, signatures and behaviour follow robotarium/robotarium_python_simulator, whose arrays have one column a robot.
`modules.install` makes it importable as `rps`. Shapes are given with `Annotated`, because importing jaxtyping would
slow the start of every trial and dry run.
"""
