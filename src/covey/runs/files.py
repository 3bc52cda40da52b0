"""Atomic writes: a reader finds a complete file or folder, or none."""

import os
import shutil
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from covey.errors import CoveyError

DRAFT = ".covey-"


@dataclass(frozen=True)
class Output(os.PathLike):
    """A job's result, which can be passed wherever its path is expected."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


@contextmanager
def writing_in(folder: Path, remedy: str = "Choose another --out.") -> Iterator[None]:
    """Turn an OSError, as from a read-only folder or too long a name, into a message with a remedy."""
    try:
        yield
    except OSError as error:
        raise CoveyError(f"Cannot write in {folder}: {error.strerror}. {remedy}") from error


@contextmanager
def draft_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, so that a rename can put its contents in place. It is removed afterwards."""
    draft = target.with_name(f"{DRAFT}{uuid.uuid4().hex[:12]}")
    with writing_in(target.parent):
        draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def draft_file(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` unless the block raises."""
    if target.is_dir():
        raise CoveyError(f"{target} is a folder. Name a file.")
    with draft_folder(target) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


def write(target: Path, content: bytes | str) -> None:
    """The content is synced before the rename, so that even a power cut leaves either the old file or the new."""
    draft = target.with_name(f"{DRAFT}{target.name}")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise CoveyError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        with suppress(OSError):  # a read-only disk refuses even where there is no such file
            draft.unlink()


def free_name(wanted: Path, taken: Container[Path] = (), separator: str = "-") -> Path:
    """`wanted`, or the first of `wanted-2`, `wanted-3`, ... that neither exists nor is `taken`."""
    ending = wanted.suffix if wanted.suffix[1:].isalpha() else ""  # a run's name may hold a number like 0.97
    numbered = (
        wanted.with_name(f"{wanted.name.removesuffix(ending)}{separator}{number}{ending}") for number in count(2)
    )
    return next(path for path in chain([wanted], numbered) if not path.exists() and path not in taken)
