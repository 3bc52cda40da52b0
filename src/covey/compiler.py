"""How XLA compiles Covey's own programs, which are many small operations around a few native calls."""

from collections.abc import Callable, Mapping
from typing import Any

import jax


def jit(
    function: Callable[..., Any], optimisation_level: int = 1, on_cpu: Mapping[str, Any] = {}, **options: Any
) -> Any:
    """`jax.jit` for a whole program, which cannot be called inside another.

    On a CPU it compiles up to four times as quickly as with XLA's defaults, and runs as fast. `on_cpu` has further
    options for XLA there.
    """
    if jax.default_backend() != "cpu":
        return jax.jit(function, **options)
    quick: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": 2, **on_cpu}
    if not jax.config.values["jax_disable_most_optimizations"]:
        quick["xla_backend_optimization_level"] = optimisation_level
    if jax.__version_info__ < (0, 11):  # later versions have quicker emitters, and drop the option
        quick["xla_cpu_use_fusion_emitters"] = False
    return jax.jit(function, compiler_options=quick, **options)
