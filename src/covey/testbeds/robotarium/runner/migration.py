"""The lines of a version 1 script that version 2 needs changed, each with its replacement."""

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from covey.testbeds.robotarium.runner import versions
from covey.testbeds.robotarium.runner.sources import SourceFile, from_rps, last_name, shown
from covey.testbeds.robotarium.runner.versions import ARTISTS, ATTRIBUTES, FUNCTIONS, RENAMED, VALUES, Instances

# What version 1's star imports bring along, and version 2's do not.
_IMPORTS = {
    "plt": "import matplotlib.pyplot as plt",
    "patches": "import matplotlib.patches as patches",
    "itertools": "import itertools",
    "comb": "from scipy.special import comb",
    "dot": "from cvxopt.blas import dot",
}
_DYNAMICS = ("create_si_to_uni_dynamics", "create_si_to_uni_dynamics_with_backwards_motion")
_OLD_KEYWORDS = {"magnitude_limit": "velocity_magnitude_limit", "N": "n"}


@dataclass(frozen=True)
class Change:
    file: str
    line: int
    last_line: int
    old: str  # whole lines, as `new` is
    new: str
    note: str


def changes(sources: Sequence[SourceFile], ignored_ids: Collection[tuple[str, int]]) -> list[Change]:
    """`ignored_ids` has the places where `set_velocities` was given ids that version 2 would not ignore."""
    instances, defined = Instances(sources), set().union(*(source.defined for source in sources))
    found = []
    for source in sources:
        lines = {line for file, line in ignored_ids if file == str(source.path)}
        found += _Rewriter(source, instances, defined, lines).changes()
    return found


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: SourceFile, instances: Instances, defined: set[str], ignored_ids: set[int]) -> None:
        self.source, self.instances, self.defined, self.ignored_ids = source, instances, defined, ignored_ids
        self.lines = [line.encode() for line in source.text.split("\n")]  # the parser counts columns in bytes
        self.old_numpy = versions.old_numpy(source)
        self.notes = {
            x.lineno: "Version 2's constructor calls step() with no arguments, so give this method another name."
            for x in instances.unusable_steps(source)
        }
        for x in (x for x in source.nodes if isinstance(x, ast.Attribute) and x.attr in ARTISTS):
            if instances.includes(source, x.value):
                self.notes[x.lineno] = f"Version 2 has no {x.attr}. Remove this, or draw on _axes_handle."
        implicit = versions.star_imported(source)
        self.imports = [line for name, line in _IMPORTS.items() if name in implicit]
        starred = {x.module for x in source.nodes if isinstance(x, ast.ImportFrom) and x.names[0].name == "*"}
        named = {x.name for x in source.nodes if isinstance(x, ast.alias)}
        if not starred & {"rps.utilities.transformations", "rps.utilities.controllers"}:
            self.imports += [
                f"from rps.utilities.transformations import {x}" for x in _DYNAMICS if x in implicit - named
            ]

    def changes(self) -> Iterator[Change]:
        groups: list[list[tuple[int, int, int, int, str]]] = []  # edits that share lines
        edits = [*self._edits(self.source.tree)]
        for edit in sorted(edits + [(line, 0, line, 0, "") for line in self.notes]):  # a note may have no replacement
            if groups and edit[0] <= max(x[2] for x in groups[-1]):
                groups[-1].append(edit)
            else:
                groups.append([edit])
        for edits in groups:
            first, last = edits[0][0], max(x[2] for x in edits)
            old = self.lines[first - 1 : last]
            new = list(old)
            for line, column, end_line, end_column, text in reversed([x for x in edits if x[4]]):
                joined = new[line - first][:column] + text.encode() + new[end_line - first][end_column:]
                new[line - first : end_line - first + 1] = [joined]
            note = " ".join(note for line, note in self.notes.items() if first <= line <= last)
            before, after = (b"\n".join(x).decode() for x in (old, new))
            yield Change(shown(self.source.path), first, last, before, after, note)

    def _edits(self, node: ast.AST) -> Iterator[tuple[int, int, int, int, str]]:
        """Only the smallest expression that changes is written anew, so that the rest keeps its layout."""
        if isinstance(node, ast.expr | ast.ImportFrom) and (isinstance(node, ast.JoinedStr) or self._old(node)):
            text = ast.unparse(self.visit(copy.deepcopy(node)))
            if isinstance(node, ast.ImportFrom) and from_rps(node) and node.names[0].name == "*":
                text, self.imports = "; ".join([text, *self.imports]), []
            if text != ast.unparse(node):
                yield node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0, text
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._edits(child)

    def _old(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=ast.Attribute(attr="set_velocities", end_lineno=line)):
                return bool({line, node.lineno} & self.ignored_ids)
            case ast.Call() if self.instances.constructs(self.source, node):
                return True
            case ast.ImportFrom(module="numpy"):
                return True
            case ast.Call(func=called) if last_name(called) not in self.defined:
                return last_name(called) in (*FUNCTIONS, "determine_marker_size")
            case ast.Name() | ast.Attribute():
                return self._new_name(node) is not None
        return from_rps(node)

    def _new_name(self, node: ast.Name | ast.Attribute) -> str | None:
        name = last_name(node)
        if (
            isinstance(node, ast.Attribute)
            and name in ATTRIBUTES | VALUES
            and self.instances.includes(self.source, node.value)
        ):
            return None if name in self.instances.members else (ATTRIBUTES | VALUES)[name]
        if new := self.old_numpy.get((node.lineno, node.col_offset, name)):
            return new
        return None if name in self.defined else RENAMED.get(name)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self._new_name(node) or node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = self._new_name(node)
        if name and node.attr in VALUES:
            return _expression(name) if isinstance(node.ctx, ast.Load) else node
        return ast.Attribute(self.visit(node.value), name or node.attr)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module == "numpy":
            node.names = [ast.alias(versions.OLD_NUMPY.get(x.name, x.name), x.asname) for x in node.names]
            return node
        node.names = [
            ast.alias(RENAMED.get(x.name, x.name), x.asname) for x in node.names if x.name != "determine_marker_size"
        ]
        for alias in (x for x in node.names if x.asname and x.name in RENAMED.values()):
            self.notes[node.lineno] = f"Check the calls of {alias.asname} against version 2's arguments."
        return node if node.names else ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = "Robotarium" if self.instances.constructs(self.source, node) else last_name(node.func)
        old = self._old(node)
        self.generic_visit(node)
        if not old or any(isinstance(x, ast.Starred) for x in node.args):
            return node
        if isinstance(node.func, ast.Attribute) and name == "set_velocities":
            self.notes[node.lineno] = "Version 1 ignores these ids, and version 2 does not."
            ids = _expression(f"list(range({ast.unparse(node.func.value)}.number_of_robots))")
            return ast.Call(node.func, [ids, *node.args[1:], *(x.value for x in node.keywords if x.arg != "ids")], [])
        if name == "determine_marker_size":
            given = _by_name(node, ["robotarium_instance", "marker_size_meters"])
            if set(given) != {"robotarium_instance", "marker_size_meters"}:
                return node
            testbed, metres = map(ast.unparse, (given["robotarium_instance"], given["marker_size_meters"]))
            return _expression(f"({testbed}._axes_handle.transData.transform((3.2, 2))[0] / 3.2 * ({metres})) ** 2")
        return self._successor(name, node)

    def _successor(self, name: str, node: ast.Call) -> ast.AST:
        successor = FUNCTIONS[name]
        parameters = successor.parameters.split()
        given = _by_name(node, [x.lstrip("-") for x in parameters])
        kept = {key: value for key, value in given.items() if f"-{key}" not in parameters}
        if None not in given:  # or `**options` might hold them too
            kept |= {key: _expression(repr(value)) for key, value in successor.defaults.items() if key not in kept}
        if not successor.same_motion:
            self.notes[node.lineno] = "This is the nearest function of version 2, and moves the robots differently."
        if name == successor.name and kept == given and not (node.args and name == "Robotarium"):
            return node
        checked = [kept.pop(key) for key in ("states", "poses", "points") if key in kept]
        call = ast.Call(node.func, [], [ast.keyword(key, value) for key, value in kept.items()])
        if checked:  # version 1 gives the indices of the robots that have arrived
            return _expression(f"{ast.unparse(ast.Call(call, checked, []))}[1].nonzero()")
        return _expression(f"{ast.unparse(call)}[0]") if name == "create_uni_to_si_dynamics" else call


def _by_name(call: ast.Call, parameters: list[str]) -> dict[str | None, ast.expr]:
    given: dict[str | None, ast.expr] = dict(zip(parameters, call.args, strict=False))
    for keyword in call.keywords:
        renamed = _OLD_KEYWORDS.get(keyword.arg or "")
        given[renamed if renamed in parameters else keyword.arg] = keyword.value
    return given


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
