"""Compiling a kernel, once for each source, jaxlib, C library, compiler and processor."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from threading import Lock, Thread

from covey import cache

HEADERS = Path(__file__).parent  # the folder of the headers that every kernel shares
FLAGS = [
    "-std=c++17",
    "-O2",
    "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native",
    "-ftree-vectorize",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-fvisibility=hidden",
    "-fPIC",
    "-pthread",
    "-DNDEBUG",
]
_BUILDING: defaultdict[Path, Lock] = defaultdict(Lock)  # a thread waits for the build that another has begun


class BuildError(Exception):
    """The kernel could not be built or loaded. The message says why."""


def load(sources: Path, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """Load the library of the C++ files in `sources`, and build it first if no whole copy is cached."""
    try:
        return _open(_built(sources, *flags))
    except (OSError, BuildError) as error:
        logging.getLogger("covey").warning(f"A C++ kernel is not available, so slower code takes its place: {error}")
        raise BuildError(str(error)) from error


def prepare(*folders: Path) -> None:
    """Build libraries in the background, one after another. A failure is left for `load` to report."""

    def each() -> None:
        with suppress(OSError, BuildError):
            for sources in folders:
                _built(sources)

    Thread(target=each).start()


def _built(sources: Path, *flags: str) -> Path:
    command = [*compiler(), *FLAGS, *flags]
    stem = cache.folder() / "kernels" / fingerprint(command, sources)
    with _BUILDING[stem]:
        return _cached(stem) or _build(command, sources, stem)


def fingerprint(command: list[str], sources: Path) -> str:
    """Hash everything that the build depends on. A library built for a newer jaxlib crashes an older one."""
    # The predefined macros name the compiler's version and every instruction set that it will use here.
    macros = sorted(_run([*command, "-dM", "-E", "-x", "c++", os.devnull]).splitlines())
    texts = [
        x.read_bytes() for folder in (HEADERS, sources) for x in sorted(folder.iterdir()) if x.suffix in (".h", ".cc")
    ]
    return _hash(repr((version("jaxlib"), platform.libc_ver(), command, macros, texts)).encode())


def compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CXX", "")):
        return named
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise BuildError("no C++ compiler was found; install g++ or clang++, or name one in CXX")


def _cached(stem: Path) -> Path | None:
    """Find a cached library whose content matches the hash in its name. A truncated one would raise SIGBUS."""
    return next((x for x in stem.parent.glob(f"{stem.name}-*.so") if x == _named(stem, x.read_bytes())), None)


def _named(stem: Path, content: bytes) -> Path:
    return stem.with_name(f"{stem.name}-{_hash(content)}.so")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _open(library: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise BuildError(f"it was built, and cannot be loaded ({error}); delete {library} to build it again") from error


def _build(command: list[str], sources: Path, stem: Path) -> Path:
    """Compile the library. Processes that start together each build a copy, and an atomic rename installs one."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=stem.parent) as folder:
        draft = Path(folder, f"{stem.name}.so")
        objects = {str(source): str(Path(folder, f"{source.stem}.o")) for source in sources.glob("*.cc")}
        includes = ["-I", str(HEADERS), "-isystem", str(_xla_headers())]
        steps = [[*command, *includes, "-c", cc, "-o", o] for cc, o in objects.items()]
        with ThreadPoolExecutor() as pool:
            list(pool.map(_run, steps))
        _run([*command, "-shared", *objects.values(), "-o", str(draft)])
        return draft.replace(_named(stem, draft.read_bytes()))


def _xla_headers() -> Path:
    """What `jax.ffi.include_dir` returns, found without the second that importing JAX takes."""
    spec = find_spec("jaxlib")
    assert spec and spec.origin
    return Path(spec.origin).with_name("include")


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(str(error)) from error
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise BuildError(f"{command[0]} failed: {errors[0] if errors else f'status {done.returncode}'}")
    return done.stdout
