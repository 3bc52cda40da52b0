"""Running a JAX function of one row of a batch, such as one robot's network, on the whole batch in one native call.

The function is traced, lowered to operations on single numbers (`lowering.py`), and encoded (`program.py`) for an
interpreter whose vector lanes are the rows (`kernel/`). So JAX defines the function and its gradient, and a new
network needs no C++. Whatever the interpreter lacks runs in XLA instead.
"""

from covey.fusion.calls import enabled, rowwise, scan

__all__ = ["enabled", "rowwise", "scan"]
