"""Checking generated code against JAX, call by call.

Each call is repeated in JAX from its own arguments, so that rounding cannot build up. Rounding can still decide a tie
or a threshold. So a call that differs is repeated many times with every inexact operation perturbed in its last digits
(Monte Carlo arithmetic), and agrees if both answers lie within the spread of those.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from covey import compiler
from covey.codegen import draws, ops
from covey.codegen.rules import ROUNDED, aval
from covey.codegen.translate import Translator, trace

RTOL, ATOL = 1e-4, 1e-5
PERTURBATION_ULPS = 8  # units in the last place
TRIALS = 100
BATCH = 32  # calls that JAX repeats at once. The size is fixed, so that it can compile before their number is known

Leaves = Sequence[np.ndarray]


class Reference:
    """The JAX function from which a NumPy function was generated."""

    def __init__(self, function: Callable[..., tuple], examples: tuple, result_names: Sequence[str]) -> None:
        self._function, self._examples = function, examples
        self._inputs = jax.tree.leaves(examples)
        traced, results = trace(function, *examples)
        batch = [jax.ShapeDtypeStruct((BATCH, *x.shape), x.dtype) for x in self._inputs]
        call = jaxpr_as_fun(traced)
        # It runs for milliseconds, so optimising it would take longer than running it.
        mapped = compiler.jit(lambda rows: jax.lax.map(lambda row: call(*row), rows), optimisation_level=0)
        self._lowered = mapped.lower(batch)
        self._compiled = self._lowered.compile()
        self._labels = [
            name + jax.tree_util.keystr(path)
            for name, result in zip(result_names, results, strict=True)
            for path, _ in jax.tree.leaves_with_path(result)
        ]

    def mismatches(self, columns: Leaves) -> Iterator[tuple[int, Leaves, Leaves]]:
        """For each call whose results are not close to JAX's: its index, its row, and JAX's results.

        A row has the arrays of a call's arguments, then those of its results. `columns` stacks each over the calls.
        """
        given, results, calls = columns[: len(self._inputs)], columns[len(self._inputs) :], len(columns[0])
        batches = []
        for rows in np.arange(calls + -calls % BATCH).clip(max=calls - 1).reshape(-1, BATCH):
            leaves = [_to_jax(x[rows], like) for x, like in zip(given, self._inputs, strict=True)]
            batches.append([*map(_to_numpy, self._compiled(leaves))])
        expected = [np.concatenate(parts)[:calls] for parts in zip(*batches, strict=True)]
        close = [_close(*pair).reshape(calls, -1).all(axis=1) for pair in zip(results, expected, strict=True)]
        for index in np.flatnonzero(~np.all(close, axis=0)):
            yield int(index), [x[index] for x in columns], [x[index] for x in expected]

    def differences(self, row: Leaves, expected: Leaves) -> list[str]:
        """Describe each result of one call that differs by more than rounding can explain."""
        given, results = row[: len(self._inputs)], row[len(self._inputs) :]
        pairs = [(np.asarray(ours), np.asarray(theirs)) for ours, theirs in zip(results, expected, strict=True)]
        wrong = [~_close(*pair) for pair in pairs]
        for trials in self._perturbed_results(given):
            wrong = [x & ~_spanned(pair, y) if x.any() else x for x, pair, y in zip(wrong, pairs, trials, strict=True)]
            if not any(x.any() for x in wrong):
                break
        return [
            f"it has {ours[where][0]!s} for {label} and Covey has {theirs[where][0]!s}"
            for label, (ours, theirs), where in zip(self._labels, pairs, wrong, strict=True)
            if where.any()
        ]

    def _perturbed_results(self, given: Leaves) -> Iterator[list[np.ndarray]]:
        """Each result, stacked over a few trials and then over all of them. The few are usually enough."""
        rest = iter(given)
        arguments = [next(rest) if hasattr(x, "shape") else [*islice(rest, _size(x))] for x in self._examples]
        trials = []
        for count in (TRIALS // 10, TRIALS):
            trials += [jax.tree.leaves(self._perturbed(*arguments)) for _ in range(count - len(trials))]
            yield [np.stack(column) for column in zip(*trials, strict=True)]

    @cached_property
    def _perturbed(self) -> Callable[..., tuple]:
        rng = np.random.default_rng(0)

        def perturb(x: np.ndarray) -> np.ndarray:
            # Half the time all entries go the same way, as those that are worked out alike would.
            noise = rng.uniform(-PERTURBATION_ULPS, PERTURBATION_ULPS, x.shape if rng.random() < 0.5 else ())
            return (x * (1 + noise * np.finfo(x.dtype).eps)).astype(x.dtype)

        names: dict[str, Any] = vars(ops) | vars(draws) | {"perturb": perturb}
        translator = PerturbingTranslator()
        translator.add(self._function, *self._examples)
        exec(translator.source(), names)
        return names[self._function.__name__]


class PerturbingTranslator(Translator):
    """Passes each rounded result through `perturb`."""

    def _results(self, equation: JaxprEqn, source: str, operands: list[str]) -> list[str]:
        names = super()._results(equation, source, operands)
        if equation.primitive.name in ROUNDED and aval(equation.outvars[0]).dtype.kind == "f":
            return [self._source.assign(f"perturb({names[0]})"), *names[1:]]
        return names


def _size(tree: Any) -> int:
    return len(jax.tree.leaves(tree))


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _to_jax(array: np.ndarray, like: Any) -> Any:
    return jax.random.wrap_key_data(jnp.asarray(draws.halves(array))) if _is_key(like) else array


def _to_numpy(array: Any) -> np.ndarray:
    return np.asarray(draws.join(np.asarray(jax.random.key_data(array))) if _is_key(array) else array)


def _close(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    same = np.asarray((a == b) | (a != a) & (b != b))
    return same | np.isclose(a, b, RTOL, ATOL) if a.dtype.kind in "fc" and not same.all() else same


def _spanned(pair: tuple[np.ndarray, np.ndarray], trials: np.ndarray) -> np.ndarray:
    """Where rounding explains both values: each matches a trial, or is no further from them than their spread."""
    finite = np.where(np.isfinite(trials), trials.astype(float), np.nan)
    low, high = np.fmin.reduce(finite), np.fmax.reduce(finite)
    first, second = (_close(trials, x).any(axis=0) | ((x >= 2 * low - high) & (x <= 2 * high - low)) for x in pair)
    return first & second
