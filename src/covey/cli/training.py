"""The commands that make runs."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import covey
from covey import stages
from covey.cli.options import (
    Algo,
    Assignments,
    Coordinator,
    Host,
    Hosts,
    Net,
    Scheduler,
    SideActors,
    TaskName,
    Trust,
    Workers,
    as_keys,
    as_sides,
)

if TYPE_CHECKING:
    from covey.api.train import Run


def train(
    task: Annotated[
        str | None,
        typer.Argument(
            metavar="TASK", help="A task's name from `covey tasks`, or a Python file.  [default: the task of --from]"
        ),
    ] = None,
    algo: Algo = None,
    net: Net = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The default settings: tuned (Covey's), published (the papers') or a TOML file.  [default: tuned]",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The training seed.  [default: 0]")] = None,
    steps: Annotated[
        float | None,
        typer.Option(
            metavar="COUNT", help="The number of training steps, such as 2e6. Each is one time step of one environment."
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")] = None,
    assignments: Assignments = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder, new or empty.  [default: runs/TASK-ALGO-NET-seedN]"),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="POLICY", help="Start from the weights of this run or shipped policy."),
    ] = None,
    sides: SideActors = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also log to TensorBoard, in the run's folder tensorboard/.")
    ] = False,
    trust: Trust = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host: Host = None,
) -> None:
    """Train a team, then evaluate, draw and export its policy.

    Every setting that you do not give comes from the recipe for the task and algorithm. The results go to a run folder,
    with an animation (episode.gif) and a Robotarium script (experiment.py).

    The progress bar shows the score of the latest training episodes, in which the robots explore. The final score is
    that of greedy actions on fresh episodes, and `covey eval RUN` repeats it. To evaluate during training too, set
    run.eval_every.
    """
    from covey.native import build

    flags = {"run.recipe": recipe, "run.tensorboard": tensorboard or None}
    keys = {key: value for key, value in flags.items() if value is not None} | as_keys(assignments)
    # These two kernels depend on no setting, so they are built while JAX is imported.
    build.prepare(*(Path(covey.__file__).with_name(part) / "kernel" for part in ("fusion", "training")))
    job = partial(covey.train, task, algo=algo, net=net, seed=seed, steps=steps, config=config, settings=keys, out=out)
    _run_with_progress(partial(job, start=start, trust=trust, sides=as_sides(sides)), coordinator, hosts, host)


def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run that was interrupted.")],
    trust: Trust = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host: Host = None,
) -> None:
    """Resume an interrupted run from its latest checkpoint."""
    _run_with_progress(partial(covey.resume, run, trust=trust), coordinator, hosts, host)


def _run_with_progress(job: Callable[..., "Run"], coordinator: str | None, count: int | None, host: int | None) -> None:
    from covey.api.process import on_every_core
    from covey.api.progress import Display
    from covey.cli import messages
    from covey.training import hosts

    if coordinator is not None:
        stages.begin(f"Waiting for the other hosts at {coordinator}")
        on_every_core(hosts.join)(coordinator, count, host)
    elif (count, host) != (None, None):
        raise covey.CoveyError("--hosts and --host need --coordinator, the address at which the hosts meet.")
    follower = coordinator is not None and not hosts.leading()
    with Display("Training with host 0, which shows the progress" if follower else "Compiling") as display:
        run = job(progress=display.show)
    if hosts.leading():
        messages.show_run(run)


def sweep(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A TOML file of settings, in which any value may be a list.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the runs.  [default: runs/FILE]")
    ] = None,
    workers: Workers = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Train all the seeds of a setting in one program, as suits a GPU.")
    ] = False,
    scheduler: Scheduler = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="After training, write a report on the runs to this HTML file.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Train and evaluate a grid of runs.

    If you start the same sweep again, it skips the runs that have finished and resumes the rest. The exit status is 1
    if any run failed.
    """
    from covey.cli import messages

    if report is not None:  # before hours of training
        from covey.api.report import check_name

        check_name(report)
    result = covey.sweep(
        file,
        out,
        workers=workers,
        side_by_side=side_by_side,
        scheduler=scheduler,
        trust=trust,
        progress=messages.show_sweep_progress,
    )
    messages.show_sweep(result)
    if report is not None and (finished := result.trained + result.skipped):
        from covey.api.report import written
        from covey.runs.folder import is_run

        stages.begin("Writing the report")
        print(written(covey.report(sorted([*finished, *filter(is_run, result.failed)]), report, trust=trust)))
    if result.failed:
        raise typer.Exit(1)


def tune(
    task: TaskName,
    minutes: Annotated[float, typer.Option(help="The wall time for the whole search, with its confirmation.")] = 10,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The search's folder.  [default: runs/tune-TASK-ALGO-NET]")
    ] = None,
    algo: Algo = None,
    net: Net = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings to keep fixed.")] = None,
    assignments: Assignments = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="KEY=RANGE",
            help="The values to try for a setting: LOW:HIGH, LOW:HIGH:log or A,B,C. You may repeat this flag.",
        ),
    ] = None,
    sides: SideActors = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    trust: Trust = False,
) -> None:
    """Search for settings that beat the recipe's.

    The search varies the settings that declare a range, except those that you set. It then trains its best trial and
    the default on fresh seeds, and says whether the first is better. It writes best.toml, for `covey train --config`,
    and a plot. If you start the same search again, it carries on. This needs the extra `tune`.
    """
    from covey.cli import messages

    result = covey.tune(
        task,
        minutes=minutes,
        out=out,
        algo=algo,
        net=net,
        config=config,
        settings=as_keys(assignments),
        ranges={key.strip(): text for key, _, text in (given.partition("=") for given in ranges or [])},
        sides=as_sides(sides),
        workers=workers,
        scheduler=scheduler,
        progress=messages.show_trial,
        trust=trust,
    )
    flags = [("--algo", algo), ("--net", net), *(("--side", side) for side in sides or [])]
    words = [word for flag in flags if flag[1] for word in flag] + (["--trust"] if trust else [])
    messages.show_tuning(result, shlex.join(["covey", "train", task, *words]))
