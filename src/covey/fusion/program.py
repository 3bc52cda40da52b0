"""Encoding a pass as the words that `kernel/interpreter.cc` runs. Each instruction's layout is described there."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from covey.fusion.graph import BINARY, UNARY, UNUSED, ZERO, Graph, Ids, Operation
from covey.fusion.passes import Pass, flat, operations

TILE = 16  # the rows that are worked on at once. A register holds one number of each
REGISTER = 4 * TILE  # bytes
ELEMENTWISE = ("copy", "round", *UNARY, *BINARY, "fma", "select")
OPCODES = (
    *ELEMENTWISE,
    *("dot", "dense", "outer", "accumulate", "load", "store", "restore", "save"),
    *("fill", "broadcast", "pack", "clear", "total"),
)
SECTIONS = ("setup", "enter", "step", "leave", "finish")  # the middle three run for each tile


class Program(NamedTuple):
    words: np.ndarray
    reads: set[int]  # the arguments that it uses


def encode(graph: Graph, spec: Pass, steps: int, rows: int) -> Program:
    encoder = Encoder(graph, spec, _scheduled(graph, operations(graph, spec)))
    sections = [flat(encoder.sections[name]) for name in SECTIONS]
    header = [encoder.size, steps, rows, spec.backwards, *map(len, sections)]
    return Program(flat([np.array(header), *sections]).astype(np.int32), encoder.reads)


def _scheduled(graph: Graph, listed: list[Operation]) -> list[Operation]:
    """Order operations by their depth, and merge like ones at one depth, so that there are fewer to dispatch."""
    *listed, carry = listed
    depths, groups = np.zeros(graph.size, int), defaultdict(list)
    for index, operation in enumerate(listed):
        depths[operation.results] = depth = 1 + depths[flat(operation.operands)].max(initial=0)
        depths[UNUSED] = 0
        groups[depth, operation.name, 0 if operation.name in ELEMENTWISE else index].append(operation)

    def merged(like: list[Operation]) -> Operation:
        operands = tuple(map(np.concatenate, zip(*(x.operands for x in like), strict=True)))
        return like[0]._replace(results=np.concatenate([x.results for x in like]), operands=operands)

    return [*(merged(groups[key]) for key in sorted(groups)), carry]


class Encoder:
    """Gives each number a register, which is reused after its last reader so that all stay in the fastest cache."""

    def __init__(self, graph: Graph, spec: Pass, scheduled: list[Operation]) -> None:
        self.sections: dict[str, list[Ids]] = {name: [] for name in SECTIONS}
        self.size, self.reads = 0, set[int]()
        self._graph, self._carry, self._blocks = graph, flat(spec.carry), {}
        self._at, last_read = np.full(graph.size, -1), np.full(graph.size, -1)
        for index, operation in enumerate(scheduled):
            last_read[flat(operation.operands)] = index
        self._set_up(spec, np.flatnonzero(last_read >= 0))
        last_read[self._at >= 0] = -1  # those registers last for the whole call
        order = np.argsort(last_read, kind="stable")
        dying, free = np.split(order, np.searchsorted(last_read[order], range(len(scheduled))))[1:], list[int]()
        for operation, dead in zip(scheduled, dying, strict=True):
            new = operation.results[operation.results != UNUSED]
            reused = [free.pop() for _ in range(min(len(new), len(free)))]
            self._at[new] = [*reused, *self._registers(len(new) - len(reused))]
            self._encode(*operation)
            free += self._at[dead[::-1]].tolist()

    def _set_up(self, spec: Pass, read: Ids) -> None:
        graph = self._graph
        constants = np.array([*graph.constants.values()])
        shared = read[graph.is_shared(read)]
        fixed = flat([np.array(UNUSED), constants, shared, self._carry])
        self._at[fixed] = self._registers(len(fixed))
        self._write("setup", "fill", np.column_stack([self._at[constants], [*graph.constants]]))
        arrays, positions = graph.place(shared)
        for array in np.unique(arrays):
            own = np.column_stack([self._at[shared], positions])[arrays == array]
            self._write("setup", "broadcast", self._argument(array), own)
        for index, ids in ((index, ids) for index, ids in enumerate(spec.carry) if ids.size):
            self._write("enter", "load", self._argument(len(graph.shared) + index), self._at[ids])
            self._write("leave", "store", index, self._at[ids])
        self._write("setup", "clear", len(spec.carry) + len(spec.outputs) + np.arange(len(spec.sums)))

    def _encode(self, name: str, results: Ids, operands: tuple[Ids, ...], detail: object) -> None:
        results, read = self._at[results], [self._at[x] for x in operands]
        match name, detail:
            case "load" | "restore", int(argument):
                self._write("step", name, self._argument(argument), results)
            case "store" | "save", int(result):
                self._write("step", name, result, *read)
            case "dot", _:
                self._write("step", name, read[0].shape[1], np.column_stack([results, *read]))
            case "dense", tuple(matrix):
                self._dense(matrix, results, *read)
            case "outer", list(places):
                self._outer(places, read[0][0], read[1][0])
            case "accumulate", (result, positions):
                sums = self._zeros(len(positions))
                self._write("step", name, np.column_stack([sums, read[0][0]]))
                self._write("finish", "total", result, TILE, np.column_stack([sums, positions]))
            case "carry", _:
                sources, targets = read[0][0], self._at[self._carry]
                if np.isin(sources, targets).any():  # one may be overwritten before it is read
                    self._write("step", "copy", np.column_stack([spare := self._registers(len(sources)), sources]))
                    sources = spare
                self._write("step", "copy", np.column_stack([targets, sources]))
            case _:
                self._write("step", name, np.column_stack([results, *read]))

    def _dense(self, matrix: tuple, results: Ids, inputs: Ids, start: Ids) -> None:
        """The interpreter works on pairs of outputs, and on a packed copy of the weights."""
        shape = inputs.shape[1], results.shape[1]
        if (key := (*matrix, *shape)) not in self._blocks:
            self._blocks[key] = self._registers(-(-shape[0] * (shape[1] + 1) // TILE))[0]
            self._write("setup", "pack", self._argument(matrix[0]), key[1:], self._blocks[key])
        for own, first, outputs in zip(inputs, start, results, strict=True):
            pairs = self._even(np.column_stack([outputs, first]), ZERO)
            self._write("step", "dense", self._blocks[key], len(own), own, pairs)

    def _outer(self, places: list[tuple[int, Ids]], left: Ids, right: Ids) -> None:
        """Each of the left factor's numbers has a row of sums, which all products for the same weights share."""
        keys, width = [(result, positions.tobytes()) for result, positions in places], -(-len(right) // TILE)
        new = {key: place for key, place in zip(keys, places, strict=True) if key not in self._blocks}
        *starts, spare = self._zeros((len(new) + 1) * width)[::width]
        self._blocks.update(zip(new, starts, strict=True))
        for result in {result for result, _ in new}:
            own = [(self._blocks[key] + 4 * np.arange(len(right)), new[key][1]) for key in new if key[0] == result]
            self._write("finish", "total", result, 1, np.transpose(own, (0, 2, 1)))
        pairs = np.column_stack([[self._blocks[key] for key in keys], left])
        self._write("step", "outer", len(right), right, self._even(pairs, ZERO, spare))

    def _even(self, pairs: Ids, source: int, target: int | None = None) -> Ids:
        return np.vstack(
            [pairs, *[[self._at[UNUSED] if target is None else target, self._at[source]]] * (len(pairs) % 2)]
        )

    def _zeros(self, count: int) -> Ids:
        registers = self._registers(count)
        self._write("setup", "fill", np.column_stack([registers, np.zeros(count, int)]))
        return registers

    def _registers(self, count: int) -> Ids:
        """The byte offsets of new registers."""
        first, self.size = self.size, self.size + count
        return REGISTER * np.arange(first, self.size)

    def _argument(self, index: int) -> int:
        self.reads.add(int(index))
        return index + 1  # the program itself is the first

    def _write(self, section: str, name: str, *fields: object) -> None:
        if (words := flat([np.asarray(x, int) for x in fields])).size:
            self.sections[section] += [np.array([OPCODES.index(name), len(words)]), words]
