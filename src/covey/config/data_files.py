"""The data files that a user's code reads, each known by a checksum of what it held."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from traceback import walk_stack
from typing import Any

from covey.native import build

Checksums = dict[str, str]  # by the path that the code gave
_READ: defaultdict[Hashable, Checksums] = defaultdict(dict)
_RECORDING: ContextVar[tuple[tuple[Container[str], Hashable], ...]] = ContextVar("recording", default=())


@contextmanager
def recorded(code_files: Container[str], reader: Hashable) -> Iterator[None]:
    """Whatever the code in `code_files` opens for reading is noted as read by `reader`."""
    _listen()
    token = _RECORDING.set((*_RECORDING.get(), (code_files, reader)))
    try:
        yield
    finally:
        _RECORDING.reset(token)


def read_by(reader: Hashable) -> Checksums:
    return dict(_READ.get(reader, {}))


def changed(files: Mapping[str, str]) -> list[str]:
    return [path for path, expected in files.items() if checksum(path) != expected]


def checksum(path: str) -> str | None:
    """None if there is no such file. A pipe or a device, which may never end, counts as none."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113  # it accepts any text
        return None
    token = _RECORDING.set(())
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return hashlib.file_digest(file, "sha256").hexdigest()
    finally:
        _RECORDING.reset(token)


@cache
def _listen() -> None:
    """An audit hook sees every way of opening a file in Python, including NumPy's own."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            for code_files, reader in _RECORDING.get():
                _note(code_files, reader, arguments[0], arguments[2])

    sys.addaudithook(hook)


def _note(code_files: Container[str], reader: Hashable, opened: Any, flags: int) -> None:
    if isinstance(opened, int) or flags & (os.O_WRONLY | os.O_CREAT):
        return
    path = os.fsdecode(opened)
    if path.endswith(".py") or path.startswith(("/proc/", "/sys/", sys.prefix + os.sep + "lib")):
        return
    for frame, _ in walk_stack(sys._getframe()):
        # An installed package is setting itself up, or Covey is building a kernel for a script that trains.
        if frame.f_code.co_filename.startswith(("<frozen importlib", build.__file__)):
            return
        if frame.f_code.co_filename in code_files:
            if found := checksum(path):
                _READ[reader][path] = found
            return
