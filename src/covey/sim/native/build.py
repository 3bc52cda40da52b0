"""Compiling the kernel, once for each source, jaxlib, compiler and processor."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import jax

from covey import cache

SOURCES = Path(__file__).parent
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


class BuildError(Exception):
    """Why there is no native kernel."""


def load() -> ctypes.CDLL:
    try:
        command = [*compiler(), *FLAGS]
        library = cache.folder() / "kernels" / f"{fingerprint(command)}.so"
        try:
            return ctypes.CDLL(str(library))
        except OSError:  # not built yet, or damaged
            _build(command, library)
            return ctypes.CDLL(str(library))
    except OSError as error:
        raise BuildError(str(error)) from error


def fingerprint(command: list[str]) -> str:
    """A library built for a newer jaxlib takes down an older one's CPU backend, so a stale one must never be found."""
    # The predefined macros name the compiler's version and every instruction set that it will use here.
    macros = sorted(_run([*command, "-dM", "-E", "-x", "c++", os.devnull]).splitlines())
    sources = [path.read_bytes() for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cc")]
    return hashlib.sha256(repr((version("jaxlib"), command, macros, sources)).encode()).hexdigest()[:24]


def compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CXX", "")):
        return named
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise BuildError("no C++ compiler was found; install g++ or clang++, or name one in CXX")


def _build(command: list[str], library: Path) -> None:
    """Processes that start together each build their own copy, and a rename puts a whole one in place."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        draft = Path(folder, library.name)
        objects = {str(source): str(Path(folder, f"{source.stem}.o")) for source in SOURCES.glob("*.cc")}
        steps = [[*command, "-isystem", jax.ffi.include_dir(), "-c", cc, "-o", o] for cc, o in objects.items()]
        with ThreadPoolExecutor() as pool:  # XLA's headers take as long as the simulator
            list(pool.map(_run, steps))
        _run([*command, "-shared", *objects.values(), "-o", str(draft)])
        draft.replace(library)


def _run(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise BuildError(f"{command[0]} failed: {errors[0] if errors else f'status {done.returncode}'}")
    return done.stdout
