"""The command that runs a Robotarium script. It never imports JAX."""

import json
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from covey.cli.options import AsJson, as_keys
from covey.errors import CoveyError

TIMEOUT = 30.0
STANDARD_ERROR = 2


class WithScriptArguments(TyperCommand):
    """The words after `--` become `context.args`. The usual parser would take them for more scripts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        super().parse_args(ctx, args[:end])
        ctx.args = args[end + 1 :]
        return ctx.args

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGUMENTS]"]


def run(
    context: typer.Context,
    scripts: Annotated[list[Path], typer.Argument(metavar="SCRIPT", help="Python files that import rps.")],
    trials: Annotated[
        int | None, typer.Option(help="Run each script this many times, each in a folder of its own.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed of the first trial. Each later trial adds 1.")] = 0,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Add disturbances, as in `--set world.preset=mild`."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the run, or the first failed trial, in a .gif, .mp4, .png, .pdf or .svg file."
        ),
    ] = None,
    rps_version: Annotated[
        int | None,
        typer.Option(metavar="1|2", help="The version of rps to provide.  [default: detected from the script]"),
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="End a trial after this many real seconds without a call of step().")
    ] = TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Run Robotarium scripts unchanged, and check each against the testbed's rules.

    The words after `--` are each script's own arguments. The exit status is 0 if the testbed would accept every trial,
    and 1 if any trial failed.
    """
    from covey.testbeds.robotarium.runner import runner
    from covey.testbeds.robotarium.runner.sources import ScriptError

    arguments, several = context.args, len(scripts) > 1
    for script in (script for script in scripts if several and not script.is_file()):
        raise CoveyError(f"{script} is not a file. Name Python files, and put a script's own arguments after --.")
    if several and out:
        raise CoveyError("--out draws one script. Run each in a command of its own.")

    def replay(script: Path, seed: int) -> str:
        words = ["covey", "run", str(script), "--seed", str(seed)]
        words += [word for text in assignments or [] for word in ("--set", text)]
        words += ["--rps-version", str(rps_version)] if rps_version else []
        words += ["--timeout", f"{timeout:g}"] if timeout != TIMEOUT else []
        return shlex.join([*words, "--out", "fail.gif", *(["--", *arguments] if arguments else [])])

    results, status = [], 0
    for script in scripts:
        if results and not as_json:
            print(flush=True)
        try:
            summary = runner.run(
                script,
                arguments,
                trials=trials,
                seed=seed,
                settings=as_keys(assignments),
                out=out,
                version=rps_version,
                timeout=timeout,
                output=STANDARD_ERROR if as_json else None,
            )
        except ScriptError as error:
            if not several:
                raise
            print(f"Error: {error}", file=sys.stderr)
            results.append({"error": str(error)})
            status = 2
            continue
        results.append(summary.as_dict())
        status = max(status, int(bool(summary.failures)))
        if not as_json:
            print("\n".join(summary.lines(partial(replay, script))), flush=True)
    if as_json:
        named = [{"script": str(script)} | result for script, result in zip(scripts, results, strict=True)]
        print(json.dumps({"scripts": named} if several else results[0]))
    if status:
        raise typer.Exit(status)
