"""One process of a sweep. It reads its order from standard input: see `pools.Order`."""

import json
import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from covey.cache import keep_compiled_programs
from covey.errors import CoveyError


def _end_with_the_sweep() -> None:
    """The sweep holds standard input open. An orphan would hold a run that a restarted sweep wants."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _work(order: dict[str, Any]) -> None:
    from covey.jobs.fit import fit
    from covey.learn import memory, shards
    from covey.runs import folder, plugins, writing
    from covey.runs.settings import parse

    shards.use_cores()
    task = plugins.execute(bytes.fromhex(order["source"]), Path(folder.TASK)) if order["source"] else None
    runs = {Path(path): parse(tables, task) for path, tables in order["runs"].items()}
    with ExitStack() as stack:
        for path, settings in runs.items():
            memory.require(memory.needs(settings.training_env, settings.net, settings.algo), len(runs))
            if folder.is_run(path):
                stack.enter_context(writing.hold(path))
            else:
                start = folder.load(settings.run.start, trust=order["trust"]) if settings.run.start else None
                stack.enter_context(writing.begin(path, settings, start))
        fit(list(runs))


def main() -> None:
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    # Both are read once, as JAX starts.
    if order["cores"] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, order["cores"])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several workers may share one GPU
    keep_compiled_programs()
    try:
        _work(order)
    except Exception as error:
        # The sweep quotes the last line, which in a traceback is often a note from JAX.
        reason = str(error) if isinstance(error, CoveyError) else f"{type(error).__name__}: {error}"
        sys.exit(" ".join(reason.split()))


if __name__ == "__main__":
    main()
