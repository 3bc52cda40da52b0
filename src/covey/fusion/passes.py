"""The operations of one pass over a batch's sequences: forwards, or backwards for the gradient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey.fusion.graph import UNUSED, ZERO, Graph, Ids, Operation, Unsupported

NONE = np.zeros((1, 0), int)  # the results of an operation that writes no register
COSTLY = {"dense", "dot", "div", "sqrt", "exp", "log", "tanh", "logistic"}  # the backward pass repeats the others
MAX_DOT_TERMS = 2**16  # each takes two loads, so XLA's products are quicker for more


class Pass(NamedTuple):
    """One time step of a pass. The call's arguments are the shared arrays, the carry and the inputs. Its results are
    the carry, the outputs and the sums. The tape is last: a result forwards, and an argument backwards.
    """

    carry: Sequence[Ids]
    inputs: Sequence[Ids]
    next_carry: Sequence[Ids]
    outputs: Sequence[Ids]
    sums: Sequence[Ids] = ()  # what is summed over all rows and time steps
    tape: Ids = NONE[0]  # what the forward pass keeps for the backward one
    backwards: bool = False


def with_tape(graph: Graph, forward: Pass, backward: Pass) -> tuple[Pass, Pass]:
    """Keep what the backward pass needs of the forward one's carry, and of its costly operations."""
    offered = np.zeros(graph.size, bool)
    for ids in (*forward.carry, *(x.results for x in _needed(graph, _ends(graph, forward))[0] if x.name in COSTLY)):
        offered[ids] = True
    offered[UNUSED] = False
    tape = np.flatnonzero(offered & _needed(graph, _ends(graph, backward), offered)[1])
    return forward._replace(tape=tape), backward._replace(tape=tape)


def operations(graph: Graph, spec: Pass) -> list[Operation]:
    """All that a time step does, from loading its inputs to setting the next carry."""
    first_input, given = len(graph.shared) + len(spec.carry), np.zeros(graph.size, bool)
    given[spec.tape] = spec.backwards
    needed, read = _needed(graph, _ends(graph, spec), given)
    if sum(x.operands[0].size for x in needed if x.name == "dot") > MAX_DOT_TERMS:
        raise Unsupported("large products that have no plain matrix of weights")
    loads = [
        Operation("load", np.where(read[ids], ids, UNUSED).reshape(1, -1), (), first_input + index)
        for index, ids in enumerate(spec.inputs)
        if read[ids].any()
    ]
    restored = [Operation("restore", spec.tape[None], (), first_input + len(spec.inputs))] * spec.backwards
    return loads + restored + needed


def _ends(graph: Graph, spec: Pass) -> list[Operation]:
    """The operations that write a time step's results."""
    outputs = enumerate(spec.outputs, len(spec.carry))
    ends = [Operation("store", NONE, (ids.reshape(1, -1),), index) for index, ids in outputs if ids.size]
    ends += _sums(graph, spec.sums, first := len(spec.carry) + len(spec.outputs))
    if spec.tape.size and not spec.backwards:
        ends.append(Operation("save", NONE, (spec.tape[None],), first + len(spec.sums)))
    return [*ends, Operation("carry", NONE, (flat(spec.next_carry)[None],))]


def _sums(graph: Graph, sums: Sequence[Ids], first_result: int) -> Iterator[Operation]:
    """A matrix's gradient is an outer product, which is summed over the rows without being formed for each.

    The operations' details are the (result, position) of each sum.
    """
    by_right: dict[bytes, list[tuple]] = defaultdict(list)
    for result, ids in enumerate(sums, first_result):
        for terms, positions in _terms(graph, ids.ravel(), np.arange(ids.size)):
            made, items = graph.maker(terms)
            if not (made and made.name == "dot" and made.detail):
                yield Operation("accumulate", NONE, (terms[None],), (result, positions))
                continue
            left, right = made.detail
            places = positions[np.argsort(items)].reshape(len(left), -1)
            if _padded(len(left)) * right.shape[1] < _padded(right.shape[1]) * len(left):  # the right fills vectors
                left, right, places = right.T, left.T, places.T
            for column, row in zip(left.T, right, strict=True):
                by_right[row.tobytes()].append((row, column, [(result, x) for x in places]))
    for same in by_right.values():
        rows, columns, places = zip(*same, strict=True)
        yield Operation("outer", NONE, (flat(columns)[None], rows[0][None]), [x for some in places for x in some])


def _terms(graph: Graph, ids: Ids, positions: Ids) -> Iterator[tuple[Ids, Ids]]:
    """Split a sum's ids by the operations that make them, and an addition into its two terms."""
    ids, positions = ids[ids != ZERO], positions[ids != ZERO]
    firsts = [x.results.flat[0] for x in graph.operations]
    for index in np.unique(makers := np.searchsorted(firsts, ids, "right")):
        own, places = ids[makers == index], positions[makers == index]
        made, items = graph.maker(own)
        if made and made.name == "add":
            for operand in made.operands:
                yield from _terms(graph, operand[items], places)
        else:
            yield own, places


def _needed(graph: Graph, ends: list[Operation], given: np.ndarray | None = None) -> tuple[list[Operation], np.ndarray]:
    """The part of each operation that the ends depend on, and then the ends. Also, which numbers are read."""
    read, needed = np.zeros(graph.size, bool), []
    read[flat([x for end in ends for x in end.operands])] = True
    for operation in reversed(graph.operations):
        wanted = read[operation.results] if given is None else read[operation.results] & ~given[operation.results]
        if wanted.any():
            needed.append(part := _trimmed(operation, wanted))
            read[flat(part.operands)] = True
    return needed[::-1] + ends, read


def _trimmed(operation: Operation, wanted: np.ndarray) -> Operation:
    name, results, operands, detail = operation
    if name != "dense":
        return Operation(name, results[wanted], tuple(x[wanted] for x in operands))
    items, (first, last) = wanted.any(axis=1), np.flatnonzero(wanted.any(axis=0))[[0, -1]]
    results, start = (x[items, first : last + 1] for x in (np.where(wanted, results, UNUSED), operands[1]))
    matrix = detail._replace(offset=detail.offset + int(first) * detail.output_stride)
    return Operation(name, results, (operands[0][items], start), matrix)


def _padded(size: int) -> int:
    return -(-size // 16) * 16


def flat(arrays: Sequence[Ids]) -> Ids:
    return np.concatenate([NONE[0], *map(np.ravel, arrays)])
