"""Preparing a trial's process, so that the script finds what `python script.py` would give it, but seeded."""

import ast
import builtins
import gc
import io
import math
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from covey.testbeds.robotarium.runner.outcome import Job
from covey.testbeds.robotarium.runner.versions import OLD_NUMPY

_MATH = "acos asin atan atan2 cos degrees exp fabs hypot log pow radians sin sqrt tan"


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    default_rng, seeds = np.random.default_rng, np.random.SeedSequence([seed, 1])

    def seeded(seed: Any = None) -> np.random.Generator:
        return default_rng(seeds.spawn(1)[0] if seed is None else seed)

    np.random.default_rng = seeded


def keep_headless(job: Job) -> None:
    """Make a script's requests for another Matplotlib backend do nothing."""
    if "matplotlib" in job.mentioned and job.mentioned & {"use", "switch_backend"}:
        import matplotlib

        matplotlib.use = lambda *args, **kwargs: None
    if "switch_backend" in job.mentioned:
        import matplotlib.pyplot as plt

        plt.switch_backend(plt.get_backend())
        plt.switch_backend = lambda *args, **kwargs: None


def become_main(job: Job) -> dict[str, Any]:
    """Set up `__main__`, `sys.argv` and `sys.path` for the script, and return its globals."""
    folder = job.script.resolve().parent
    sys.argv = [str(job.script), *job.arguments]
    sys.path.insert(0, str(folder))
    for examples in (x for x in (folder, *folder.parents) if x.parts[-2:] == ("rps", "examples")):
        package = sys.modules["rps.examples"] = ModuleType("rps.examples")  # official examples import each other
        package.__path__ = [str(examples)]
        vars(sys.modules["rps"])["examples"] = package
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(job.script)
    return vars(main)


def watch_writing() -> set[str]:
    """Return a set, to which every file that the process opens for writing is added from now on."""
    written: set[str] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            with suppress(OSError):  # the current folder may be gone
                written.add(os.path.realpath(os.fsdecode(arguments[0])))

    sys.addaudithook(audit)
    return written


def flush_files() -> None:
    """Flush every open file. Python does so when it exits, but `os._exit` does not."""
    for file in (x for x in gc.get_objects() if issubclass(type(x), io.IOBase)):
        with suppress(Exception):  # it may be closed
            if file.writable():
                file.flush()


def compiled(job: Job) -> CodeType:
    tree = ast.parse(job.script.read_bytes(), job.script)
    for node in ast.walk(tree) if job.version == 1 else ():
        match node:  # only calls can change, since `float` must stay the type that it is
            case ast.Call(func=ast.Name(id="float" | "int") as called, args=[_], keywords=[]):
                node.func, node.args = (
                    ast.copy_location(ast.Name("_on_numbers", ast.Load()), called),
                    [called, *node.args],
                )
    return compile(tree, job.script, "exec")


def as_old_numpy() -> None:
    """Version 1 scripts date from when NumPy had more names, and `math` and `float` took an array of one number."""
    for old, new in OLD_NUMPY.items():
        setattr(np, old, getattr(np, new))
        np.__all__.append(old)
    builtins._on_numbers = _on_numbers  # pyright: ignore[reportAttributeAccessIssue]
    for name in _MATH.split():
        setattr(math, name, partial(_on_numbers, getattr(math, name)))


def _on_numbers(function: Callable[..., float], *arguments: Any) -> float:
    return function(*(x.item() if isinstance(x, np.ndarray) and x.size == 1 else x for x in arguments))
