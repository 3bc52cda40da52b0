"""Traced JAX functions, written out as NumPy source."""

import base64
import inspect
import textwrap
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from covey.codegen import draws
from covey.codegen.rules import SEQUENCES, UNCHANGED, aval, dtype_source, expression, is_key, number_source
from covey.codegen.source import Source
from covey.errors import CoveyError

MAX_LISTED = 5_000  # the entries of an array that is written as numbers
CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def trace(function: Callable[..., tuple], *examples: Any) -> tuple[ClosedJaxpr, Any]:
    """A function's equations and the shapes of its results. JAX keeps them for as long as the function lives."""
    # A GPU would otherwise multiply in TF32, which has 10 bits where NumPy has 23.
    with jax.default_matmul_precision("highest"):
        return jax.make_jaxpr(function, return_shape=True)(*examples)


class Translator:
    """Gathers functions, and the arrays that they close over, into the source of one module."""

    def __init__(self) -> None:
        self._source = Source()
        self._used: set[int] = set()  # the ids of the traced variables that some result depends on
        self._origin = ""

    def add(self, function: Callable[..., tuple], *examples: Any) -> None:
        """Trace a function that returns a tuple. Any argument or result that is a tree becomes a list of arrays."""
        traced, results = trace(function, *examples)
        parameters, source = list(inspect.signature(function).parameters), self._source
        with source.block(f"def {function.__name__}({', '.join(parameters)}):", parameters):
            source.write(repr(inspect.getdoc(function)))
            inputs = []
            for parameter, example in zip(parameters, examples, strict=True):
                leaves = None if _is_array(example) else len(jax.tree.leaves(example))
                inputs += source.evaluate(parameter, [parameter], leaves)
            outputs = iter(self._inline(traced, inputs))
            groups = [(result, ", ".join(islice(outputs, len(jax.tree.leaves(result))))) for result in results]
            source.write(f"return ({''.join(f'{x}, ' if _is_array(result) else f'[{x}], ' for result, x in groups)})")

    def source(self) -> str:
        return self._source.text()

    def _inline(self, traced: ClosedJaxpr, inputs: Sequence[str]) -> list[str]:
        """Write the equations that the outputs depend on, and return the outputs."""
        jaxpr = traced.jaxpr
        names: dict[Any, str] = dict(zip(jaxpr.invars, inputs, strict=True))
        constants = dict(zip(jaxpr.constvars, traced.consts, strict=True))

        def read(atom: Any) -> str:
            if isinstance(atom, Literal):
                return self._constant(atom.val, atom)
            return self._constant(constants[atom], atom) if atom in constants else names[atom]

        self._used |= (live := _live(jaxpr.eqns, jaxpr.outvars))
        for equation in [x for x in jaxpr.eqns if not live.isdisjoint(map(id, x.outvars))]:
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
        return self._results(equation, source, operands)

    def _results(self, equation: JaxprEqn, source: str, operands: list[str]) -> list[str]:
        unpacked = len(equation.outvars) if equation.primitive.name in SEQUENCES else None
        return self._source.evaluate(source, operands, unpacked)

    def _scan(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        body, length, source = equation.params["jaxpr"], equation.params["length"], self._source
        # JAX's releases describe a scan's operands in different ways, but what is scanned always has an extra axis.
        fixed = _same_rank(equation.invars, body.jaxpr.invars)
        carried = _same_rank(equation.outvars, body.jaxpr.outvars)
        carry = [source.assign(operand) for operand in operands[fixed - carried : fixed]]
        stacks = [
            source.assign(f"np.empty({aval(out).shape}, {dtype_source(aval(out).dtype)})")
            for out in equation.outvars[carried:]
        ]
        (index,) = source.variables(1)
        order = f"reversed(range({length}))" if equation.params["reverse"] else f"range({length})"
        with source.block(f"for {index} in {order}:", [index, *carry], loop=True):
            rows = [source.assign(f"{operand}[{index}]") for operand in operands[fixed:]]
            outputs = self._inline(body, [*operands[: fixed - carried], *carry, *rows])
            if not rows and not stacks and (state := self._state(equation, fixed - carried)):
                # At a fixed point, such as a solver's once it has converged, further iterations change no bit.
                same = " and ".join(f"{carry[i]}.tobytes() == {outputs[i]}.tobytes()" for i in state)
                source.write(f"if {same}: break")
            source.store([*carry, *(f"{stack}[{index}]" for stack in stacks)], outputs)
        return carry + stacks

    def _state(self, loop: JaxprEqn, constants: int) -> list[int]:
        """The carried values that are used after a loop, or none if they depend on another, such as its counter."""
        body = loop.params["jaxpr"].jaxpr
        used = [i for i, variable in enumerate(loop.outvars) if id(variable) in self._used]
        live = _live(body.eqns, [body.outvars[i] for i in used])
        return used if all(i in used for i, x in enumerate(body.invars[constants:]) if id(x) in live) else []

    def _while(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        params, source = equation.params, self._source
        test_end = params["cond_nconsts"]
        body_end = test_end + params["body_nconsts"]
        carry = [source.assign(operand) for operand in operands[body_end:]]
        with source.block("while True:", carry, loop=True):
            (going,) = self._inline(params["cond_jaxpr"], [*operands[:test_end], *carry])
            if aval(params["cond_jaxpr"].jaxpr.outvars[0]).shape:
                raise self._unsupported("while (under vmap)")
            source.write(f"if not {going}: break")
            source.store(carry, self._inline(params["body_jaxpr"], [*operands[test_end:body_end], *carry]))
        return carry

    def _cond(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        outputs = self._source.variables(len(equation.outvars))
        for index, branch in enumerate(equation.params["branches"]):
            with self._source.block(f"if {operands[0]} == {index}:"):
                self._source.store(outputs, self._inline(branch, operands[1:]))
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
        if array.ndim == 0:  # an operation takes longer with one of NumPy's scalars than with an array
            return self._source.evaluate(f"np.array({number_source(array[()])}, {dtype})")[0]
        if array.size > MAX_LISTED:
            return self._source.evaluate(f"unpacked({_packed(array.tobytes())}, {array.dtype.str!r}, {array.shape})")[0]
        text = f"np.array([ {', '.join(map(number_source, array.flat))} ], {dtype}).reshape({array.shape})"
        return self._source.evaluate(textwrap.fill(text, 104, subsequent_indent=" " * 8, break_on_hyphens=False))[0]

    def _unsupported(self, operation: str) -> CoveyError:
        return CoveyError(
            f"Cannot export the operation {operation}, used at {self._origin}. "
            "The testbed has no JAX, so write that line with other operations."
        )


@lru_cache(maxsize=4)  # a map is met at every look-up
def _packed(content: bytes) -> str:
    return '"""\n' + base64.encodebytes(zlib.compress(content)).decode() + '"""'


def _is_array(tree: Any) -> bool:
    return hasattr(tree, "shape")


def _same_rank(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(len(aval(a).shape) == len(aval(b).shape) for a, b in zip(outer, inner, strict=True))


def _live(equations: Sequence[JaxprEqn], outputs: Sequence[Any]) -> set[int]:
    """The ids of the outputs, and of every variable that they depend on."""
    live = set(map(id, outputs))
    for equation in reversed(equations):
        if not live.isdisjoint(map(id, equation.outvars)):
            live.update(map(id, equation.invars))
    return live
