"""A user's Python file, with the modules beside it that it imports: reading them, and running them."""

import ast
import builtins
import hashlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from itertools import accumulate, count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from covey.config import data_files
from covey.config.user_errors import explained
from covey.errors import CoveyError

MAX_SOURCE_BYTES = 2**22
_NUMBERS = count()


@dataclass(frozen=True)
class Code:
    """A file's text with its modules' texts. Equality ignores their paths."""

    text: bytes
    modules: tuple[tuple[str, bytes], ...] = ()  # each one's path within `folder`, and its text, in sorted order
    path: Path = field(default=Path(), compare=False)
    folder: Path = field(default=Path(), compare=False)

    @classmethod
    def read(cls, path: Path) -> "Code":
        """Imports are found by reading the text, so those inside functions are kept too."""
        text, modules = _read(path), {}
        waiting = [(PurePosixPath(), text)]
        while waiting:
            for name in _imported(*waiting.pop(), path.parent):
                if name not in modules:
                    modules[name] = _read(path.parent / name)
                    waiting.append((PurePosixPath(name).parent, modules[name]))
        return cls(text, tuple(sorted(modules.items())), path, path.parent)

    @classmethod
    def stored(cls, path: Path, folder: Path) -> "Code":
        """A run's copy of a file, whose modules are all that `folder` holds."""
        modules = sorted((x.relative_to(folder).as_posix(), _read(x)) for x in folder.rglob("*.py"))
        return cls(_read(path), tuple(modules), path, folder)

    @classmethod
    def from_json(cls, sent: dict[str, Any]) -> "Code":
        modules = tuple((name, bytes.fromhex(text)) for name, text in sent["modules"].items())
        return cls(bytes.fromhex(sent["text"]), modules, Path(sent["path"]), Path(sent["folder"]))

    def as_json(self) -> dict[str, Any]:
        modules = {name: text.hex() for name, text in self.modules}
        return {"text": self.text.hex(), "modules": modules, "path": str(self.path), "folder": str(self.folder)}

    @property
    def checksum(self) -> str:
        return hashlib.sha256(repr((self.text, self.modules)).encode()).hexdigest()

    @property
    def files(self) -> set[str]:
        """The paths of the file and its modules, as tracebacks give them."""
        return {str(self.path), *(str(self.folder / name) for name, _ in self.modules)}

    def run(self) -> ModuleType:
        """Execute the file. It gets private copies of its modules, because two runs may hold different versions."""
        package = f"covey_file_{next(_NUMBERS)}"
        module = sys.modules[package] = ModuleType(package)  # where dataclasses look for a class's annotations
        vars(module).update(__covey_code__=self, __path__=[])
        sys.meta_path.append(importer := _Importer(self, package))
        with explained(self.files, f"In {self.path}"), data_files.recorded(self.files, package):
            importer.execute(self.text, self.path, module)
        return module


def code_of(cls: type) -> Code | None:
    """The file that a class came from, if Covey ran that file."""
    return getattr(sys.modules.get(package_of(cls)), "__covey_code__", None)


def package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


class _Importer(MetaPathFinder, Loader):
    """Makes the modules beside a file the submodules of that file's own module."""

    def __init__(self, code: Code, package: str) -> None:
        self.code, self.package, self.texts = code, package, dict(code.modules)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if package != self.package:
            return None
        if (file := f"{'/'.join(parts)}.py") in self.texts:
            return ModuleSpec(fullname, self, origin=file)
        folder = f"{'/'.join(parts)}/"
        held = any(name.startswith(folder) for name in self.texts)
        return ModuleSpec(fullname, self, origin=f"{folder}__init__.py", is_package=True) if held else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        file = str(module.__spec__.origin)
        self.execute(self.texts.get(file, b""), self.code.folder / file, module)

    def execute(self, text: bytes, path: Path, module: ModuleType) -> None:
        # It gets no `__file__`, because a run keeps no data that lay beside it.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(text, str(path), "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        first = f"{self.package}.{name.partition('.')[0]}"
        if level or not self.find_spec(first):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[first]


def _imported(package: PurePosixPath, text: bytes, folder: Path) -> Iterator[str]:
    """The files in `folder` that a module of `package` imports."""
    try:
        nodes = [x for x in ast.walk(ast.parse(text)) if isinstance(x, ast.Import | ast.ImportFrom)]
    except (SyntaxError, ValueError):
        return  # running it will say what is wrong
    for node in nodes:
        level, base = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        within = package.parts[: len(package.parts) + 1 - level] if level else ()
        for alias in node.names:
            parts = [*within, *f"{base}.{alias.name}".strip(".").split(".")]
            if parts[0] not in (*sys.stdlib_module_names, "covey"):
                stems = accumulate(parts, "{}/{}".format)
                yield from (
                    x for stem in stems for x in (f"{stem}/__init__.py", f"{stem}.py") if (folder / x).is_file()
                )


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise CoveyError(f"{path} is over {MAX_SOURCE_BYTES:,} bytes, which is the limit for a file of code.")
        return path.read_bytes()
    except OSError as error:
        raise CoveyError(f"Cannot read the file {path}: {error.strerror}. `covey new` writes a new task.") from error
