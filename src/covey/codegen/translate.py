"""Traced JAX functions, written out as NumPy source."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from covey.codegen import draws
from covey.codegen.rules import SEQUENCES, UNCHANGED, aval, dtype_source, expression, is_key, number_source
from covey.errors import CoveyError

CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class Translator:
    """Gathers functions, and the arrays that they close over, into the source of one module."""

    def __init__(self) -> None:
        self._constants: dict[str, str] = {}  # from source to name
        self._lines: list[str] = []
        self._depth = 0
        self._names = (f"v{number}" for number in count())
        self._origin = ""

    def add(self, function: Callable[..., tuple], *examples: Any) -> None:
        """Trace a function that returns a tuple. Any argument or result that is a tree becomes a list of arrays."""
        traced, results = jax.make_jaxpr(function, return_shape=True)(*examples)
        parameters = list(inspect.signature(function).parameters)
        self._write("\n")
        with self._block(f"def {function.__name__}({', '.join(parameters)}):"):
            self._write(repr(inspect.getdoc(function)))
            inputs = []
            for parameter, example in zip(parameters, examples, strict=True):
                leaves = len(jax.tree.leaves(example))
                inputs += [parameter] if _is_array(example) else self._unpack(parameter, leaves)
            outputs = iter(self._inline(traced, inputs))
            groups = [(result, ", ".join(islice(outputs, len(jax.tree.leaves(result))))) for result in results]
            self._write(f"return ({''.join(f'{x}, ' if _is_array(result) else f'[{x}], ' for result, x in groups)})")

    def source(self) -> str:
        constants = [
            textwrap.fill(f"{name} = {text}", 120, subsequent_indent="    ", break_on_hyphens=False)
            for text, name in self._constants.items()
        ]
        return "\n".join([*self._lines, "\n", *constants, ""])

    def _inline(self, traced: ClosedJaxpr, inputs: Sequence[str]) -> list[str]:
        """Write the equations that the outputs depend on, and return the outputs."""
        jaxpr = traced.jaxpr
        names: dict[Any, str] = dict(zip(jaxpr.invars, inputs, strict=True))
        constants = dict(zip(jaxpr.constvars, traced.consts, strict=True))

        def read(atom: Any) -> str:
            if isinstance(atom, Literal):
                return self._constant(atom.val, atom)
            return self._constant(constants[atom], atom) if atom in constants else names[atom]

        for equation in _needed(jaxpr.eqns, jaxpr.outvars):
            caller = self._origin
            self._origin = source_info_util.summarize(equation.source_info) or caller
            for atom in equation.outvars + equation.invars:
                self._check_type(atom, equation.primitive.name)
            outputs = self._equation(equation, [read(atom) for atom in equation.invars])
            names.update(zip(equation.outvars, outputs, strict=True))
            self._origin = caller
        return [read(atom) for atom in jaxpr.outvars]

    def _equation(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        name = equation.primitive.name
        if name in UNCHANGED:
            return operands
        if name in CALLS:
            return self._inline(equation.params[CALLS[name]], operands)
        nested = {"scan": self._scan, "while": self._while, "cond": self._cond, "custom_linear_solve": self._solve}
        if name in nested:
            return nested[name](equation, operands)
        source = expression(equation, operands)
        if source is None:
            raise self._unsupported(name)
        return self._results(equation, source)

    def _results(self, equation: JaxprEqn, source: str) -> list[str]:
        if equation.primitive.name in SEQUENCES:
            return self._unpack(source, len(equation.outvars))
        return [self._assign(source)]

    def _scan(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        body, length = equation.params["jaxpr"], equation.params["length"]
        # JAX's releases describe a scan's operands in different ways, but what is scanned always has an extra axis.
        fixed = _same_rank(equation.invars, body.jaxpr.invars)
        carried = _same_rank(equation.outvars, body.jaxpr.outvars)
        carry = [self._assign(operand) for operand in operands[fixed - carried : fixed]]
        stacks = [
            self._assign(f"np.empty({aval(out).shape}, {dtype_source(aval(out).dtype)})")
            for out in equation.outvars[carried:]
        ]
        index = next(self._names)
        order = f"reversed(range({length}))" if equation.params["reverse"] else f"range({length})"
        with self._block(f"for {index} in {order}:"):
            rows = [self._assign(f"{operand}[{index}]") for operand in operands[fixed:]]
            outputs = self._inline(body, [*operands[: fixed - carried], *carry, *rows])
            self._store([*carry, *(f"{stack}[{index}]" for stack in stacks)], outputs)
        return carry + stacks

    def _while(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        params = equation.params
        test_end = params["cond_nconsts"]
        body_end = test_end + params["body_nconsts"]
        carry = [self._assign(operand) for operand in operands[body_end:]]
        with self._block("while True:"):
            (going,) = self._inline(params["cond_jaxpr"], [*operands[:test_end], *carry])
            if aval(params["cond_jaxpr"].jaxpr.outvars[0]).shape:
                raise self._unsupported("while (under vmap)")
            with self._block(f"if not {going}:"):
                self._write("break")
            self._store(carry, self._inline(params["body_jaxpr"], [*operands[test_end:body_end], *carry]))
        return carry

    def _cond(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        outputs = list(islice(self._names, len(equation.outvars)))
        for index, branch in enumerate(equation.params["branches"]):
            with self._block(f"if {operands[0]} == {index}:"):
                self._store(outputs, self._inline(branch, operands[1:]))
        return outputs

    def _solve(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        """A linear solve carries four functions, and their constants. All but `solve` are for derivatives."""
        lengths = equation.params["const_lengths"]
        first = lengths.matvec + lengths.vecmat
        inputs = [*operands[first : first + lengths.solve], *operands[sum(lengths) :]]
        return self._inline(equation.params["jaxprs"].solve, inputs)

    def _check_type(self, atom: Any, operation: str) -> None:
        name = aval(atom).dtype.name
        if is_key(atom):
            if name != "key<fry>":
                raise self._unsupported(f"{operation} (with a key that is not JAX's default, threefry)")
        elif not hasattr(np, name):
            raise CoveyError(
                f"Cannot export the type {name}, used at {self._origin or 'the start of the episode'}. "
                "The testbed has only NumPy's types, so use float32 or int32."
            )

    def _constant(self, value: Any, atom: Any) -> str:
        self._check_type(atom, "constant")
        array = (
            draws.join(np.asarray(jax.random.key_data(value))) if is_key(atom) else np.asarray(value, aval(atom).dtype)
        )
        dtype = dtype_source(array.dtype)
        if array.ndim == 0:
            return f"{dtype}({number_source(array[()])})"
        text = f"np.array([ {', '.join(map(number_source, array.flat))} ], {dtype}).reshape({array.shape})"
        return self._constants.setdefault(text, f"C{len(self._constants)}")

    def _unsupported(self, operation: str) -> CoveyError:
        return CoveyError(
            f"Cannot export the operation {operation}, used at {self._origin}. "
            "The testbed has no JAX, so write that line with other operations."
        )

    def _assign(self, source: str) -> str:
        name = next(self._names)
        self._write(f"{name} = {source}")
        return name

    def _unpack(self, source: str, size: int) -> list[str]:
        names = list(islice(self._names, size))
        self._write(f"[{', '.join(names)}] = {source}")
        return names

    def _store(self, targets: Sequence[str], values: Sequence[str]) -> None:
        self._write(f"[{', '.join(targets)}] = [{', '.join(values)}]")

    def _write(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._write(header)
        self._depth += 1
        yield
        self._depth -= 1


def _is_array(tree: Any) -> bool:
    return hasattr(tree, "shape")


def _same_rank(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(len(aval(a).shape) == len(aval(b).shape) for a, b in zip(outer, inner, strict=True))


def _needed(equations: Sequence[JaxprEqn], outputs: Sequence[Any]) -> list[JaxprEqn]:
    live, needed = {id(atom) for atom in outputs}, []
    for equation in reversed(equations):
        if any(id(variable) in live for variable in equation.outvars):
            live.update(id(atom) for atom in equation.invars)
            needed.append(equation)
    return needed[::-1]
