"""Arguments that several commands take."""

from typing import Annotated

import typer

TaskName = Annotated[
    str, typer.Argument(metavar="TASK", help="A task's name from `covey tasks`, or a Python file that defines a task.")
]
PolicyName = Annotated[
    str, typer.Argument(metavar="POLICY", help="A run folder, or a task's name for the policy that ships with Covey.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, as in `--set task.horizon=50`. You may repeat this flag."
    ),
]
Algo = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The algorithm: ippo, mappo, pqn, qmix, vdn, iql, masac, dagger, ppo-lagrangian, or a Python file.",
    ),
]
Net = Annotated[
    str | None, typer.Option(metavar="NAME", help="The network: mlp, rnn, mingru, cash, graph, comm, or a Python file.")
]
EpisodeSeed = Annotated[int, typer.Option(help="The evaluation seed, which decides the episodes that are played.")]
AsExpert = Annotated[bool, typer.Option("--expert", help="Play the task's scripted expert in place of the policy.")]
ActorName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Play this in place of the policy: expert, idle, random, constant or a Python file."
    ),
]
SideActors = Annotated[
    list[str] | None,
    typer.Option(
        "--side",
        metavar="SIDE=ACTOR",
        help="In a task with sides, let a run, expert, idle, random or a Python file play one side. "
        "You may repeat this flag.",
    ),
]
Trust = Annotated[bool, typer.Option("--trust", help="Allow Covey to run any Python files that a run folder holds.")]
Workers = Annotated[
    int | None, typer.Option(help="The number of processes that train at once.  [default: one for each core]")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on the Dask cluster whose scheduler has this address.")
]
Coordinator = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Train on several hosts, which all connect to this address of host 0."),
]
Hosts = Annotated[
    int | None, typer.Option(metavar="COUNT", help="The number of hosts.  [default: the number of Slurm tasks]")
]
Host = Annotated[int | None, typer.Option(metavar="NUMBER", help="This host's index, from 0.  [default: from Slurm]")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def as_keys(texts: list[str] | None) -> dict[str, object]:
    from covey.config.keys import assignments

    return assignments(texts or [])


def as_sides(texts: list[str] | None) -> dict[str, str]:
    from covey.config.keys import by_side

    return by_side(texts or [])
