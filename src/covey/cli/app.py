"""The command line. A command imports what it needs when it runs, so that `--help` does not wait for JAX."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import covey
from covey.cache import keep_compiled_programs
from covey.cli import policies, scripts, tasks, training

app = typer.Typer(
    help="Train a team of robots, evaluate it, watch it, and export it as a script for the Robotarium.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@contextmanager
def _displayed(stage: str) -> Iterator[None]:
    from covey.api.progress import Display

    with Display(stage, plain=True):
        yield


# Each command's first stage, which is named if it takes a while.
COMMANDS = {
    "tasks": (tasks.tasks, "Loading the tasks"),
    "train": (training.train, "Loading JAX"),
    "resume": (training.resume, "Loading JAX"),
    "eval": (policies.evaluate, "Compiling, and playing the episodes"),
    "render": (policies.render, "Playing the episode, and drawing it"),
    "export": (policies.export, "Writing the script, and trying it in a dry run"),
    "compare": (policies.compare, "Playing the same start in Covey, and drawing both"),
    "run": (scripts.run, "Reading the script"),
    "sweep": (training.sweep, "Planning the sweep, and checking each run's settings"),
    "tune": (training.tune, "Checking the settings and their ranges"),
    "report": (policies.report, "Reading the runs, and drawing the report"),
    "speed": (tasks.speed, "Compiling the simulator, and timing it"),
    "new": (tasks.new, "Writing the task"),
    "check": (tasks.check, "Trying the task"),
}
for name, (command, stage) in COMMANDS.items():
    app.command(name, cls=scripts.WithScriptArguments if command is scripts.run else None)(_displayed(stage)(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"covey {covey.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print Covey's version.")] = False,
) -> None:
    keep_compiled_programs()


def main() -> None:
    # Importing and tracing make millions of objects that stay. Searching them for garbage took a fifth of a command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that it tidies up, as after Ctrl-C
    try:
        app(prog_name="covey")
    except (covey.CoveyError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
