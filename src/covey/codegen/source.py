"""Python source in which no expression is evaluated more often than it need be.

On a few robots, a NumPy call costs the same whatever it does, so a script's speed is the number of its calls. Repeated
expressions are shared, invariant ones are hoisted out of loops, and constant ones are evaluated at import.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice

VARIABLE, ASSIGNMENT = re.compile(r"\b(v\d+)\b"), re.compile(r" *(v\d+) = (.*)")
MAX_NESTED = 60  # characters of an expression that is put inside another


@dataclass
class Block:
    loop: bool = False
    lines: list[str] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # those that get their values here
    expressions: dict[str, list[str]] = field(default_factory=dict)


class Source:
    def __init__(self) -> None:
        self._blocks = [Block()]  # the module, then each block that is open
        self._functions: list[str] = []
        self._names = (f"v{number}" for number in count())

    def text(self) -> str:
        constants = _indented(self._blocks[0].lines or ["pass"])
        return "\n".join([*self._functions, "\n", 'with np.errstate(all="ignore"):', *constants, ""])

    def variables(self, size: int) -> list[str]:
        """New variables of the current block."""
        self._blocks[-1].variables.update(names := list(islice(self._names, size)))
        return names

    def write(self, line: str) -> None:
        self._blocks[-1].lines.append(line)

    def assign(self, expression: str) -> str:
        """A variable of its own, for what is changed later or differs each time."""
        (name,) = self.variables(1)
        self.write(f"{name} = {expression}")
        return name

    def store(self, targets: Sequence[str], values: Sequence[str]) -> None:
        self.write(f"[{', '.join(targets)}] = [{', '.join(values)}]")

    def evaluate(self, expression: str, operands: Sequence[str] = (), unpacked: int | None = None) -> list[str]:
        """The variables that hold a pure expression of the `operands`: one, or one for each item that is `unpacked`."""
        if expression in operands and unpacked is None:
            return [expression]
        for block in self._blocks:
            if expression in block.expressions:
                return block.expressions[expression]
        block = self._outermost(operands)
        names = block.expressions[expression] = list(islice(self._names, 1 if unpacked is None else unpacked))
        block.variables.update(names)
        block.lines.append(f"{names[0] if unpacked is None else '[' + ', '.join(names) + ']'} = {expression}")
        return names

    @contextmanager
    def block(self, header: str, variables: Sequence[str] = (), loop: bool = False) -> Iterator[None]:
        """`variables` are a function's parameters, or what a loop changes."""
        self._blocks.append(Block(loop, variables=set(variables)))
        yield
        lines = [header, *_indented(self._blocks.pop().lines)]
        if len(self._blocks) == 1:
            self._functions += ["\n", *_nested(lines)]
        else:
            self._blocks[-1].lines += lines

    def _outermost(self, operands: Sequence[str]) -> Block:
        """Only a constant leaves a branch, since the branch may not be taken."""
        if self._blocks[0].variables.issuperset(operands):
            return self._blocks[0]
        return next(x for x in reversed(self._blocks) if not (x.loop and x.variables.isdisjoint(operands)))


def _nested(function: Sequence[str]) -> list[str]:
    """Put each expression that has one use, in its own block, there. NumPy then reuses its memory at once."""
    mentions = Counter(VARIABLE.findall("\n".join(function)))
    lines: dict[int, str] = {}
    single: dict[tuple[int, str], int] = {}  # from a depth and a variable to its line
    for number, line in enumerate(function):
        depth = len(line) - len(line.lstrip())
        for name in VARIABLE.findall(line):
            if (depth, name) in single:
                words = VARIABLE.split(line)
                words[words.index(name)] = f"({lines.pop(single[depth, name]).partition(' = ')[2]})"
                line = "".join(words)
        lines[number] = line
        if (match := ASSIGNMENT.fullmatch(line)) and mentions[match[1]] == 2 and len(match[2]) <= MAX_NESTED:
            single[depth, match[1]] = number
    return list(lines.values())


def _indented(lines: Sequence[str]) -> list[str]:
    return ["    " + line for line in lines]
