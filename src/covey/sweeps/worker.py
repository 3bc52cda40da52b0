"""One process of a sweep. It reads work items from standard input, one after another, and listens there for a stop."""

import json
import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO

from covey.cache import keep_compiled_programs
from covey.devices import use_cores
from covey.errors import CoveyError
from covey.sweeps.pools import DONE, END, STOP
from covey.sweeps.pruning import Pruner

if TYPE_CHECKING:
    from covey.config.registry import Registry


def _take_input() -> BinaryIO:
    """Take standard input for this module alone.

    On Windows, a library that looks at standard input as it loads, as NumPy does, hangs while a thread reads from it.
    """
    taken = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken


def _listen(sweep: BinaryIO, orders: SimpleQueue[str]) -> None:
    """STOP asks the worker to save and stop. Other lines wait for the run to end. The input ends if the sweep dies."""
    for line in sweep:
        if (order := line.decode().strip()) == STOP:
            signal.raise_signal(signal.SIGTERM)  # on Windows, only one that a process raises itself can be handled
        else:
            orders.put(order)
    os._exit(1)  # an orphan would keep a run locked against a restarted sweep


def _serve(first: dict[str, Any], sweep: BinaryIO) -> None:
    import covey.runs.fit  # noqa: F401  # every library is loaded before the thread starts
    from covey.config.registry import Registry

    orders: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(sweep, orders), daemon=True).start()
    use_cores()
    item, registry = first, Registry()  # one registry gives a file's text one class, so its programs are reused
    while True:
        _work(item, registry)
        print(DONE, flush=True)
        if (order := orders.get()) == END:
            return
        item = json.loads(order)


def _work(item: dict[str, Any], registry: "Registry") -> None:
    from covey.config.code import Code
    from covey.config.keys import dotted
    from covey.config.registry import PLUGIN_TYPES
    from covey.config.settings import parse
    from covey.runs import folder, writing
    from covey.runs.fit import fit
    from covey.runs.start import Resolver, conform_run
    from covey.training import memory

    sources = {
        kind: Code.from_json(item["sources"][kind.noun]) for kind in PLUGIN_TYPES if kind.noun in item["sources"]
    }
    registry = registry.with_copies(sources, dotted(next(iter(item["runs"].values()))))
    runs = {Path(path): parse(registry, tables) for path, tables in item["runs"].items()}
    runs = {path: folder.with_fixed_sides(registry, settings, path, item["trust"]) for path, settings in runs.items()}
    with ExitStack() as stack:
        for settings in runs.values():
            conform_run(settings)  # which also notes the data files that its code reads
        for path, settings in runs.items():
            memory.require(settings.memory(), len(runs))
            if folder.is_run(path):
                stack.enter_context(writing.hold(path))
            else:
                start = Resolver(registry, item["trust"]).first_weights(settings)
                stack.enter_context(writing.begin(path, settings, start))
        fit(runs, Pruner(**item["pruner"]) if "pruner" in item else None)


def main() -> None:
    sweep = _take_input()
    item = json.loads(sweep.readline())
    if item["cores"] and hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, item["cores"])
    keep_compiled_programs()
    try:
        _serve(item, sweep)
    except Exception as error:
        # The sweep quotes the last line, which in a traceback is often a note from JAX.
        reason = str(error) if isinstance(error, CoveyError) else f"{type(error).__name__}: {error}"
        sys.exit(" ".join(reason.split()))


if __name__ == "__main__":
    main()
