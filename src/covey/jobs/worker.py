"""One process of a sweep. It reads its cores and its runs, which differ only in their seeds, from standard input."""

import json
import os
import sys
import threading
from pathlib import Path

from covey.cache import keep_compiled_programs
from covey.errors import CoveyError


def _end_with_the_sweep() -> None:
    """The sweep holds standard input open. An orphan would train a run that a restarted sweep trains too."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    # Both are read once, as JAX starts.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, order["cores"])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several workers may share one GPU
    keep_compiled_programs()

    from covey.jobs.train import fit
    from covey.runs.settings import parse

    try:
        fit({Path(path): parse(tables) for path, tables in order["runs"].items()})
    except Exception as error:
        # The sweep quotes the last line, which in a traceback is often a note from JAX.
        reason = str(error) if isinstance(error, CoveyError) else f"{type(error).__name__}: {error}"
        sys.exit(" ".join(reason.split()))


if __name__ == "__main__":
    main()
