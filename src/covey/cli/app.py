"""The commands. Each imports what it needs when it runs, so that `--help` does not wait for JAX."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import covey
from covey.cache import keep_compiled_programs

app = typer.Typer(
    help="Train a team of robots, score it, watch it, and export it to the Robotarium.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

TaskName = Annotated[str, typer.Argument(metavar="TASK", help="A name from `covey tasks`.")]
PolicyName = Annotated[str, typer.Argument(metavar="POLICY", help="A run folder, or a task for its shipped policy.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as task.horizon=50.")
]
EpisodeSeed = Annotated[int, typer.Option(help="Which episodes are played.")]
AsExpert = Annotated[bool, typer.Option("--expert", help="Play the task's scripted expert instead.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def _keys(texts: list[str] | None) -> dict[str, object]:
    from covey.runs.keys import assignments

    return assignments(texts or [])


def _print_version(asked: bool) -> None:
    if asked:
        print(f"covey {covey.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    keep_compiled_programs()


@app.command()
def tasks() -> None:
    """List the tasks."""
    from covey.cli import messages

    messages.show_tasks()


@app.command()
def train(
    task: TaskName,
    algo: Annotated[str | None, typer.Option(metavar="NAME", help="One of ippo, mappo, pqn, qmix or dagger.")] = None,
    net: Annotated[str | None, typer.Option(metavar="NAME", help="The network: mlp, rnn, cash or graph.")] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="tuned or published.  [default: tuned]")] = None,
    seed: Annotated[int | None, typer.Option(help="The training seed.  [default: 0]")] = None,
    steps: Annotated[float | None, typer.Option(metavar="COUNT", help="Decisions to train for, such as 2e6.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")] = None,
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The new run folder.  [default: in runs/]")] = None,
) -> None:
    """Train a team, score it, draw it and export it.

    Whatever is not given comes from the recipe for the task and algorithm.
    """
    from covey.cli import messages
    from covey.cli.progress import TrainingBar

    keys = ({"run.recipe": recipe} if recipe is not None else {}) | _keys(assignments)
    with TrainingBar(task) as bar:
        run = covey.train(
            task, algo=algo, net=net, seed=seed, steps=steps, config=config, settings=keys, out=out, progress=bar.show
        )
    messages.show_run(run)


@app.command("eval")
def evaluate(
    policy: PolicyName,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 500,
    seed: EpisodeSeed = 0,
    assignments: Assignments = None,
    expert: AsExpert = False,
    diversity: Annotated[bool, typer.Option("--diversity", help="Also measure behavioural diversity (SND).")] = False,
    robustness: Annotated[bool, typer.Option("--robustness", help="Score it over a ladder of disturbances.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The plot of --robustness.  [default: robustness.png]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a policy."""
    from covey.analysis.evaluation import score
    from covey.cli import messages
    from covey.jobs.policies import player

    if robustness and diversity:
        raise covey.CoveyError("--robustness does not measure diversity. Ask for one at a time.")
    if out is not None and not robustness:
        raise covey.CoveyError("--out names the plot of --robustness. Add that, or leave --out out.")
    keys = _keys(assignments)
    prepared = player(policy, keys, expert)
    if robustness:
        scored = covey.robustness(policy, out, episodes=episodes, seed=seed, settings=keys, expert=expert)
        show = partial(messages.show_robustness, scored)
    else:
        scored = score(prepared, episodes, seed, diversity)
        show = partial(messages.show_evaluation, scored)
    if as_json:
        print(json.dumps(scored.as_dict()))
    else:
        show(prepared.env)


@app.command()
def render(
    policy: PolicyName,
    seed: EpisodeSeed = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .gif, .mp4, .png, .pdf or .svg.  [default: episode.gif]")
    ] = None,
    assignments: Assignments = None,
    expert: AsExpert = False,
) -> None:
    """Draw an episode."""
    print(f"Wrote {covey.render(policy, out, seed=seed, settings=_keys(assignments), expert=expert)}")


@app.command()
def export(
    policy: PolicyName,
    seed: EpisodeSeed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The script.  [default: experiment.py]")] = None,
    simulator: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A checkout of the official simulator, to dry-run on.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Write a script for the Robotarium, and dry-run it."""
    from covey.cli import messages
    from covey.jobs.policies import prepare

    prepared = prepare(policy, _keys(assignments))
    exported = covey.export(prepared, out, seed=seed, simulator=simulator)
    messages.show_export(exported, prepared.env, official=simulator is not None)


@app.command()
def compare(
    policy: PolicyName,
    result: Annotated[Path, typer.Argument(help="The result.npy that the policy's script saved, or its folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg.  [default: comparison.png]")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The export's, for a bare trajectory.npy.  [default: 0]")] = None,
    assignments: Assignments = None,
) -> None:
    """Show an episode from the testbed beside the same start in Covey."""
    from covey.cli import messages

    messages.show_comparison(covey.compare(policy, result, out, seed=seed, settings=_keys(assignments)))


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="Settings in TOML, where any value may be a list.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the runs go.  [default: runs/FILE]")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes at a time.  [default: one a core]")] = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Train all the seeds of a setting in one program: for a GPU.")
    ] = False,
) -> None:
    """Train and score a grid of runs.

    Started again, it skips those that have finished.
    """
    from covey.cli import messages

    result = covey.sweep(file, out, workers=workers, side_by_side=side_by_side, progress=messages.show_news)
    messages.show_sweep(result)
    if result.failed:
        raise typer.Exit(1)


@app.command()
def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page.  [default: report.html]")] = None,
) -> None:
    """Compare runs on one page, with the table as CSV and LaTeX."""
    path = covey.report(runs, out)
    print(f"Wrote {path}, {path.with_suffix('.csv')} and {path.with_suffix('.tex')}")


@app.command()
def speed(
    task: TaskName,
    envs: Annotated[int, typer.Option(help="Environments side by side.")] = 256,
    robots: Annotated[int | None, typer.Option(help="The size of the team.  [default: the task's]")] = None,
    kernel: Annotated[str, typer.Option(metavar="NAME", help="jax, native, or auto for the faster one here.")] = "auto",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Measure the simulator."""
    from covey.cli import messages
    from covey.jobs import speed
    from covey.runs.settings import adjust

    named = {"world.kernel": kernel} | ({"task.robots": robots} if robots is not None else {})
    env = adjust(covey.make(task), named | _keys(assignments))
    measured = speed.speed(env, envs)
    if as_json:
        print(json.dumps(measured._asdict()))
    else:
        messages.show_speed(measured, env)


def main() -> None:
    try:
        app(prog_name="covey")
    except (covey.CoveyError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
