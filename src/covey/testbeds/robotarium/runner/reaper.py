"""A process that waits for `covey run` to end, in whatever way, and then ends every process that the command left.

It knows them by a variable in their environment, which they hand down. A process group would not do: a single run must
stay in the terminal's, and a child may start its own. Nor would `psutil.wait_procs`, which waits for zombies too.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 2  # between SIGTERM and SIGKILL, in which a script may save its data


def _running(variable: str, known: set[psutil.Process], since: float) -> set[psutil.Process]:
    """The descendants count too, since a child may be given an empty environment."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process in known or (process.create_time() >= since and variable in process.environ()):
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if _alive(process)}


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def main(variable: str, folder: str) -> None:
    since = psutil.Process().create_time()
    sys.stdin.buffer.read()  # only the command holds the pipe's other end
    began, known = time.monotonic(), set()
    while (running := _running(variable, known, since)) and (waited := time.monotonic() - began) < 5 * GRACE_SECONDS:
        for process in running:
            with suppress(psutil.Error):
                if waited > GRACE_SECONDS:
                    process.kill()
                elif process not in known:
                    process.terminate()
        known |= running
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
