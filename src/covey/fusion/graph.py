"""A function of one row as operations on single numbers, in static single assignment form.

An array is a NumPy array of its numbers' ids. Reshaping, slicing, broadcasting and joining only rearrange those, so
they cost nothing at run time. Every number is a float32, including integers and Booleans.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Int

Ids = Int[np.ndarray, "..."]

UNUSED, ZERO, ONE = 0, 1, 2  # the id for a result that nothing reads, and those of two constants
# The element-wise operations that are JAX's primitives of the same names, with no parameter to heed.
UNARY = ("abs", "sqrt", "exp", "log", "tanh", "logistic")
BINARY = ("add", "sub", "mul", "div", "max", "min", "lt", "le", "eq", "ne")
MAX_NUMBERS = 2**20
MAX_WEIGHTS = 128 * 128  # in one matrix. On larger matrices XLA catches up, and it can use several threads


class Unsupported(Exception):
    """The interpreter cannot run this function, or XLA would be quicker."""


class Operation(NamedTuple):
    """One operation on several items, which are the first axis of its results and of each operand."""

    name: str
    results: Ids
    operands: tuple[Ids, ...]
    detail: Any = None


class Matrix(NamedTuple):
    """Where the weights of a `dense` operation lie in one of the shared arrays."""

    array: int
    offset: int
    input_stride: int
    output_stride: int


class Graph:
    def __init__(self, shared: list[tuple[int, ...]]) -> None:
        """`shared` has the shapes of the arrays that are the same for every row, such as weights."""
        self.size, self.operations = ONE + 1, list[Operation]()
        self.constants = {_bits(0): ZERO, _bits(1): ONE}  # by their bits, which tell NaNs and zeros apart
        self.shared = [self.new(shape) for shape in shared]
        self._shared_ends = ONE + 1 + np.cumsum([0, *map(math.prod, shared)])
        self._by_result: dict[int, Operation] = {}
        self._by_operands: dict[tuple, Ids] = {}

    def new(self, shape: tuple[int, ...]) -> Ids:
        first, self.size = self.size, self.size + math.prod(shape)
        return np.arange(first, self.size).reshape(shape)

    def constant(self, values: ArrayLike) -> Ids:
        def known(bits: int) -> int:
            return self.constants.get(bits) or self.constants.setdefault(bits, int(self.new(())))

        bits = np.asarray(values, np.float32).view(np.int32)
        return np.array([known(x) for x in bits.ravel().tolist()], int).reshape(bits.shape)

    def apply(self, name: str, *operands: Ids | float) -> Ids:
        """An element-wise operation, whose operands are broadcast together. A Python number is a constant."""
        arrays = np.broadcast_arrays(*(self.constant(x) if type(x) in (int, float) else x for x in operands))
        flat = [x.ravel() for x in arrays]
        return (self._add(*flat) if name == "add" else self._emit(name, flat[0].shape, flat)).reshape(arrays[0].shape)

    def sum(self, terms: Ids) -> Ids:
        """The sum along the last axis."""
        *shape, length = terms.shape
        if length <= 1:
            return terms[..., 0] if length else np.full(shape, ZERO)
        made, items = self.maker(terms)
        factors = (
            [x[items] for x in made.operands] if made and made.name == "mul" else [terms, np.full_like(terms, ONE)]
        )
        return self._emit("dot", (math.prod(shape),), [x.reshape(-1, length) for x in factors]).reshape(shape)

    def product(self, left: Int[np.ndarray, "m k"], right: Int[np.ndarray, "k n"]) -> Int[np.ndarray, "m n"]:
        shape = len(left), right.shape[1]
        if not (left.size and right.size):
            return np.full(shape, ZERO)
        if matrix := self._matrix(right):
            return self._emit("dense", shape, [left, np.full(shape, ZERO)], matrix)
        if self._matrix(left):
            return self.product(right.T, left.T).T
        factors = np.repeat(left, shape[1], axis=0), np.tile(right.T, (shape[0], 1))
        results = self._emit("dot", (math.prod(shape),), factors).reshape(shape)
        self._by_result[results.flat[0]] = self._by_result[results.flat[0]]._replace(detail=(left, right))
        return results

    def maker(self, ids: Ids) -> tuple[Operation | None, Ids]:
        """The operation whose results are just these ids in some order, if any, and their places in its results."""
        made = self._by_result.get(first := int(ids.min(initial=self.size)))
        if made and made.results.size == ids.size and ids.max() - first < ids.size == len(np.unique(ids)):
            return made, ids - first
        return None, ids

    def place(self, ids: Ids) -> tuple[Ids, Ids]:
        """For numbers of the shared arrays, each one's array and its position in that."""
        arrays = np.searchsorted(self._shared_ends, ids, "right") - 1
        return arrays, ids - self._shared_ends[arrays]

    def is_shared(self, ids: Ids) -> np.ndarray:
        return (ids > ONE) & (ids < self._shared_ends[-1])

    def _matrix(self, ids: Int[np.ndarray, "k n"]) -> Matrix | None:
        if not self.is_shared(ids).all():
            return None
        if ids.size > MAX_WEIGHTS:
            raise Unsupported(f"a matrix of {ids.size} weights")
        (array, last), (offset, _) = self.place(np.array([ids.min(), ids.max()]))
        strides = [int(x[1] - x[0]) if len(x) > 1 else 0 for x in (ids[:, 0], ids[0])]
        regular = (ids == ids.min() + np.tensordot(strides, np.indices(ids.shape), 1)).all()
        return Matrix(int(array), int(offset), *strides) if regular and array == last else None

    def _add(self, a: Ids, b: Ids) -> Ids:
        """Join an addition to the product before it. Leave out zeros, with which JAX pads a slice's gradient."""
        if not (wanted := (a != ZERO) & (b != ZERO)).all():
            results = np.where(a == ZERO, b, a)
            results[wanted] = self._add(a[wanted], b[wanted]) if wanted.any() else []
            return results
        for term, other in ((b, a), (a, b)):
            made, items = self.maker(term)
            if made and made.name == "mul":
                return self._emit("fma", a.shape, [*(x[items] for x in made.operands), other])
            if made and made.name == "dense" and (made.operands[1] == ZERO).all():
                start = other[np.argsort(items)].reshape(made.results.shape)
                return self._emit("dense", start.shape, [made.operands[0], start], made.detail).ravel()[items]
        return self._emit("add", a.shape, [a, b])

    def _emit(self, name: str, shape: tuple[int, ...], operands: Any, detail: Matrix | None = None) -> Ids:
        key = name, shape, detail, *(x.tobytes() for x in operands)
        if key not in self._by_operands:
            self._by_operands[key] = results = self.new(shape)
            if results.size:
                self.operations.append(made := Operation(name, results, tuple(operands), detail))
                self._by_result[results.flat[0]] = made
        if self.size - self._shared_ends[-1] > MAX_NUMBERS + self._shared_ends[-1]:
            raise Unsupported(f"more than {MAX_NUMBERS} numbers for each row")
        return self._by_operands[key]


def _bits(value: float) -> int:
    return int(np.float32(value).view(np.int32))
