"""A script and the helper modules that it imports, read without being run."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from covey.errors import CoveyError


class ScriptError(CoveyError):
    """A mistake in one script, which need not keep others from being judged."""


@dataclass(frozen=True)
class SourceFile:
    path: Path
    text: str
    tree: ast.Module

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def identifiers(self) -> set[str]:
        fields = ("id", "attr", "arg", "name", "module")
        names = (getattr(node, field, None) for node in self.nodes for field in fields)
        return {part for name in names if isinstance(name, str) for part in name.split(".")}

    @cached_property
    def defined(self) -> set[str]:
        """The names that it binds by any means but an import from `rps`."""
        names = set()
        for node in self.nodes:
            match node:
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                    names.add(name)
                case ast.Name(id=name, ctx=ast.Store()):
                    names.add(name)
                case ast.Import() | ast.ImportFrom() if not from_rps(node):
                    names.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
        return names


def from_rps(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "rps"


def last_name(node: ast.AST | None) -> str:
    """`b`, for both `b` and `a.b`."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


def shown(path: Path | str) -> str:
    """A path as a message gives it: relative, if it lies in the current folder."""
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read(script: Path) -> list[SourceFile]:
    """The script, and then the modules beside it that it imports."""
    try:
        sources = [_parse(script)]
    except OSError as error:
        raise ScriptError(f"Cannot read the script {shown(script)}: {error.strerror}. Name a Python file.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ScriptError(
            f"{shown(script)}, line {line} is not in UTF-8, as Python needs. Save it as UTF-8."
        ) from error
    except (SyntaxError, ValueError, LookupError) as error:
        line, text = getattr(error, "lineno", None), (getattr(error, "text", None) or "").strip()[:200]
        place = shown(script) + (f", line {line}" if line else "")
        reason = f"{getattr(error, 'msg', error)}{f', in {text!r}' if text else ''}"
        raise ScriptError(f"{place} is not valid Python 3: {reason}.") from error
    seen = {script}
    for source in sources:  # the list grows
        for path in _imported(source, script.resolve().parent):
            if path not in seen and path.is_file():
                seen.add(path)
                # It may never be imported, and the trial reports the error if it is.
                with suppress(OSError, SyntaxError, ValueError, LookupError):
                    sources.append(_parse(path))
    return sources


def _parse(path: Path) -> SourceFile:
    text = decode_source(path.read_bytes())
    with warnings.catch_warnings(action="ignore"):  # the trial shows them
        tree = ast.parse(text, path)
        compile(tree, path, "exec")  # the parser lets some mistakes pass, such as `return` outside a function
    return SourceFile(path, text, tree)


def _imported(source: SourceFile, folder: Path) -> Iterator[Path]:
    """The files that its imports could stand for."""
    for node in source.nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        for alias in node.names:
            parts = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".").split(".")
            base = source.path.joinpath(*[".."] * level).resolve() if level else folder
            for part in parts if parts[0] != "rps" else ():
                base /= part
                yield from (base.with_name(f"{part}.py"), base / "__init__.py")
