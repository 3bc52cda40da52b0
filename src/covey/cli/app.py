"""The command line. A command imports what it needs when it runs, so that `--help` does not wait for JAX."""

import signal
import sys
from typing import Annotated

import typer

import covey
from covey.cache import keep_compiled_programs
from covey.cli import policies, tasks, training

app = typer.Typer(
    help="Train a team of robots, score it, watch it, and export it to the Robotarium.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

COMMANDS = {
    "tasks": tasks.tasks,
    "train": training.train,
    "resume": training.resume,
    "eval": policies.evaluate,
    "render": policies.render,
    "export": policies.export,
    "compare": policies.compare,
    "sweep": training.sweep,
    "report": policies.report,
    "speed": tasks.speed,
    "new": tasks.new,
    "check": tasks.check,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"covey {covey.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    keep_compiled_programs()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that it tidies up, as after Ctrl-C
    try:
        app(prog_name="covey")
    except (covey.CoveyError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
