"""One process of a sweep. It reads its work item from standard input, and then listens there for a stop."""

import json
import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from covey.cache import keep_compiled_programs
from covey.devices import use_cores
from covey.errors import CoveyError


def _take_input() -> BinaryIO:
    """Take standard input for this module alone.

    On Windows, a library that looks at standard input as it loads, as NumPy does, hangs while a thread reads from it.
    """
    taken = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken


def _listen(sweep: BinaryIO) -> None:
    """A line asks the worker to save and stop. The input ends if the sweep dies."""
    for _ in sweep:
        signal.raise_signal(signal.SIGTERM)  # on Windows, only one that a process raises itself can be handled
    os._exit(1)  # an orphan would keep a run locked against a restarted sweep


def _work(item: dict[str, Any], sweep: BinaryIO) -> None:
    from covey.config.registry import KINDS, Registry
    from covey.config.settings import parse
    from covey.runs import folder, writing
    from covey.runs.fit import fit
    from covey.training import memory

    threading.Thread(target=_listen, args=(sweep,), daemon=True).start()  # only now that NumPy and JAX are loaded
    use_cores()
    registry, sources = Registry(), {kind: item["sources"][kind.noun] for kind in KINDS if kind.noun in item["sources"]}
    registry = registry.including(
        *(registry.execute(x, bytes.fromhex(text), Path(x.file)) for x, text in sources.items())
    )
    runs = {Path(path): parse(registry, tables) for path, tables in item["runs"].items()}
    with ExitStack() as stack:
        for path, settings in runs.items():
            memory.require(memory.needs(settings.training_env, settings.net, settings.algo), len(runs))
            if folder.is_run(path):
                stack.enter_context(writing.hold(path))
            else:
                start = folder.load(registry, settings.run.start, item["trust"]) if settings.run.start else None
                stack.enter_context(writing.begin(path, settings, start))
        fit(runs)


def main() -> None:
    sweep = _take_input()
    item = json.loads(sweep.readline())
    if item["cores"] and hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, item["cores"])
    keep_compiled_programs()
    try:
        _work(item, sweep)
    except Exception as error:
        # The sweep quotes the last line, which in a traceback is often a note from JAX.
        reason = str(error) if isinstance(error, CoveyError) else f"{type(error).__name__}: {error}"
        sys.exit(" ".join(reason.split()))


if __name__ == "__main__":
    main()
