"""The check that generated code agrees with JAX."""

import jax.numpy as jnp
import numpy as np

from covey.codegen.agreement import Reference


def test_rounding_may_decide_a_tie_or_a_threshold_and_nothing_else():
    def decide(x):
        beyond = x * 3 > 0.9
        return (x * 3).argmax(), beyond, jnp.where(beyond, 10.0, -10.0).sum()

    reference = Reference(decide, (np.zeros(3, np.float32),), ["best", "beyond", "total"])

    def difference(x, best, beyond, total):
        given = np.array(x, np.float32)
        columns = [x[None] for x in (given, np.int32(best), np.array(beyond), np.float32(total))]
        return [x for _, row, expected in reference.mismatches(columns) for x in reference.differences(row, expected)]

    tied, clear = [0.3, 0.3, 0.1], [0.3001, 0.2999, 0.1]
    assert difference(tied, 0, [True, True, False], 10) == []
    assert difference(tied, 1, [False, False, False], -30) == []
    assert difference(tied, 1, [False, False, True], -30)
    assert difference(clear, 0, [True, False, False], -10) == []
    assert difference(clear, 1, [True, False, False], -10)
    assert difference(clear, 0, [True, False, False], -10.01)
    assert difference(clear, 0, [True, False, False], np.nan)
