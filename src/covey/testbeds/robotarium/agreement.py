"""The script's dry run against Covey, call by call.

Each call is repeated in JAX from the arguments that the script gave it, so that rounding cannot build up. Rounding can
still decide a tie or a threshold. So a call that differs is repeated many times with every inexact operation perturbed
in its last digits (Monte Carlo arithmetic), and agrees if both answers lie within the spread of those.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from covey import compiler
from covey.codegen import draws, ops
from covey.codegen.rules import ROUNDED, aval
from covey.codegen.translate import Translator
from covey.errors import CoveyError
from covey.testbeds.robotarium.dry_run import Calls, DryRun, dry_run
from covey.testbeds.robotarium.script import Program

RTOL, ATOL = 1e-4, 1e-5
PERTURBATION_ULPS = 8  # units in the last place
TRIALS = 100
BATCH = 32  # calls that JAX repeats at once. The size is fixed, so that it can compile before their number is known
RESULTS = {
    "begin_parking": ["state"],
    "park": ["commands", "state", "parked"],
    "begin": ["episode"],
    "decide": ["episode", "actions", "goals", "loop"],
    "control": ["commands", "loop"],
    "apply_rules": ["episode", "over"],
}
REPORTED_FIRST = ("for actions", "for commands", ".step.reward", ".step.metrics")  # in preference to any state

Leaves = Sequence[np.ndarray]


def checked_dry_run(
    program: Program, script: Path, simulator: Path | None = None, python: str = sys.executable
) -> DryRun:
    """Raises unless the testbed would accept the script, and it does what `program` does."""
    functions = {function: examples for function, examples in program.examples.items() if function.__name__ in RESULTS}
    with ThreadPoolExecutor(1) as pool:  # JAX compiles while the script plays
        originals = pool.map(Original, functions, functions.values())
        result = dry_run(script, simulator, python)
        check_agreement({original.name: original for original in originals}, result.calls)
    return result


def check_agreement(originals: dict[str, "Original"], calls: Calls) -> None:
    """Raises at the first action, command, reward, metric, observation or state in which the script differs."""
    with np.errstate(all="ignore"):
        suspects = [
            (tuple(when[index]), name, row, expected)
            for name, (when, *columns) in calls.items()
            for index, row, expected in originals[name].mismatches(columns)
        ]
        for (_, disturbed, step), name, row, expected in sorted(suspects, key=lambda suspect: suspect[0]):
            if difference := originals[name].difference(row, expected):
                when = f"At time step {step}" if step else "At the start"
                raise CoveyError(
                    f"The script does not do what Covey does. {when}{' under latency and noise' * int(disturbed)}, "
                    f"{difference}, from the same poses and state. "
                    "Write that part of the task or network with other operations, and report the difference as a bug."
                )


class Original:
    """The JAX function from which one of the script's was translated."""

    def __init__(self, function: Callable[..., tuple], examples: tuple) -> None:
        self.name, self._function, self._examples = function.__name__, function, examples
        self._inputs, self._structure = jax.tree.flatten(examples)
        batch = jax.tree.map(lambda x: jax.ShapeDtypeStruct((BATCH, *x.shape), x.dtype), examples)
        # It runs for milliseconds, so optimising it would take longer than running it.
        mapped = compiler.jit(lambda rows: jax.lax.map(lambda row: function(*row), rows), optimisation_level=0)
        # A GPU would otherwise multiply in TF32, which has 10 bits where the script has 23.
        with jax.default_matmul_precision("highest"):
            self._lowered = mapped.lower(batch)
        self._compiled = self._lowered.compile()
        self._paths = [path for path, _ in jax.tree.leaves_with_path(self._lowered.out_info)]

    def mismatches(self, columns: Leaves) -> Iterator[tuple[int, Leaves, Leaves]]:
        """For each call whose results are not close to Covey's: its index, its row, and Covey's results."""
        given, results, calls = columns[: len(self._inputs)], columns[len(self._inputs) :], len(columns[0])
        batches = []
        for rows in np.arange(calls + -calls % BATCH).clip(max=calls - 1).reshape(-1, BATCH):
            leaves = [_from_script(x[rows], like) for x, like in zip(given, self._inputs, strict=True)]
            batches.append([*map(_as_in_script, jax.tree.leaves(self._compiled(self._structure.unflatten(leaves))))])
        expected = [np.concatenate(parts)[:calls] for parts in zip(*batches, strict=True)]
        close = [_close(*pair).reshape(calls, -1).all(axis=1) for pair in zip(results, expected, strict=True)]
        for index in np.flatnonzero(~np.all(close, axis=0)):
            yield int(index), [x[index] for x in columns], [x[index] for x in expected]

    def difference(self, row: Leaves, expected: Leaves) -> str | None:
        """Describe how one call differs, unless rounding explains it. `row` has its arguments, then its results."""
        given, results = row[: len(self._inputs)], row[len(self._inputs) :]
        pairs = [(np.asarray(ours), np.asarray(theirs)) for ours, theirs in zip(results, expected, strict=True)]
        wrong = [~_close(*pair) for pair in pairs]
        for trials in self._perturbed_results(given):
            wrong = [x & ~_spanned(pair, y) if x.any() else x for x, pair, y in zip(wrong, pairs, trials, strict=True)]
            if not any(x.any() for x in wrong):
                break
        differences = [
            f"it has {ours[where][0]!s} for {self._name(path)} and Covey has {theirs[where][0]!s}"
            for path, (ours, theirs), where in zip(self._paths, pairs, wrong, strict=True)
            if where.any()
        ]
        return max(differences, key=lambda text: any(name in text for name in REPORTED_FIRST), default=None)

    def _name(self, path: tuple) -> str:
        return RESULTS[self.name][path[0].idx] + jax.tree_util.keystr(path[1:])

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
        return names[self.name]


class PerturbingTranslator(Translator):
    """Passes each rounded result through `perturb`."""

    def _results(self, equation: JaxprEqn, source: str) -> list[str]:
        names = super()._results(equation, source)
        if equation.primitive.name in ROUNDED and aval(equation.outvars[0]).dtype.kind == "f":
            names[0] = self._assign(f"perturb({names[0]})")
        return names


def _size(tree: Any) -> int:
    return len(jax.tree.leaves(tree))


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _from_script(array: np.ndarray, like: Any) -> Any:
    return jax.random.wrap_key_data(jnp.asarray(draws.halves(array))) if _is_key(like) else array


def _as_in_script(array: Any) -> np.ndarray:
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
