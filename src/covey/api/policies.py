"""What can be done with a trained policy or any other actor: score it, draw it, export it."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from covey.actors.actor import Actor
from covey.actors.match import Sides, actors_by_side
from covey.actors.scripted import TRAINED, Expert, Scripted
from covey.api.episode import Episode
from covey.api.process import REGISTRY, load, make, on_every_core
from covey.config.conformance import conform_actor
from covey.config.keys import Keys
from covey.config.registry import ACTOR
from covey.config.settings import RunSettings, adjust
from covey.env import Env
from covey.errors import CoveyError
from covey.evaluation.episodes import record
from covey.evaluation.scoring import Evaluation, score
from covey.nets.policy import Policy
from covey.runs.files import draft_file, free_name
from covey.runs.folder import names_a_task
from covey.runs.start import SideSources, side_actors
from covey.tasks.declarations import Physics

EPISODE, EXPERIMENT = "episode.gif", "experiment.py"

Source = Actor | str | PathLike  # a policy, a run folder, or the name of a task for its shipped policy
Scripting = Scripted | str | PathLike | None  # an actor to play in its place: built in, in a file, or from `actor`


@dataclass(frozen=True)
class Export(PathLike):
    """An exported script that has passed its dry run. It can be passed wherever its path is expected.

    Attributes:
        path: The script.
        verdict: What the simulator or the stand-in said of the dry run.
        figures: What the script printed in the dry run, by name: the return, the task's metrics, the safety counts, and
            the milliseconds of work in a tick (`tick_ms_mean` and `tick_ms_max`).
        duration: The number of seconds to ask the testbed for, which allows for its start-up and the parking.
    """

    path: Path
    verdict: str
    figures: dict[str, float]
    duration: int

    def __fspath__(self) -> str:
        return str(self.path)


@on_every_core
def prepare(
    source: Source,
    settings: Keys | None = None,
    expert: bool = False,
    actor: Scripting = None,
    trust: bool = False,
    sides: SideSources | None = None,
) -> Actor:
    """The actor that the user has named. One that is scripted takes settings that a policy cannot.

    `sides` replaces the actors of some sides, and the rest keep theirs.
    """
    if expert and actor is not None:
        raise CoveyError("--expert is the same as --actor expert. Give only one actor.")
    scripted, chosen = Expert if expert else scripted_class(actor), None
    if not isinstance(source, str | PathLike):
        _refuse_function(chosen := source)
        if not hasattr(source, "select_action"):
            raise CoveyError(f"Give a policy, an actor, a run or the name of a task, not {source!r:.80}.")
    elif not ((scripted or sides) and names_a_task(REGISTRY, source)):
        chosen = load(source, trust=trust)
    env = make(source) if chosen is None else _env_of(chosen)  # pyright: ignore[reportArgumentType]
    if scripted and isinstance(chosen, Scripted) and chosen.actions:  # its kind of actions leaves with it
        env = Env(env.task, replace(env.world, actions=Physics.of(env.task).world.actions))
    env, chosen = adjust(env, settings) if settings else env, scripted() if scripted else chosen
    if sides:
        kept = chosen.actors if isinstance(chosen, Sides) else env.sides
        others = dict.fromkeys(kept, chosen) if chosen else {}
        chosen = Sides(**others | side_actors(REGISTRY, sides, trust))
    assert chosen is not None
    if isinstance(chosen, Scripted | Sides):
        return conform_actor(chosen.on(env))  # pyright: ignore[reportArgumentType]
    return chosen.on(env) if settings else chosen


def _env_of(actor: Actor) -> Env:
    """An entry of a pool may lack some sides, and so be no match yet. Its policies know their task all the same."""
    return next((x for x in actors_by_side(actor).values() if isinstance(x, Policy)), actor).env.whole


def scripted_class(actor: Scripting) -> type[Scripted] | None:
    if isinstance(actor, Scripted):
        return type(actor)
    _refuse_function(actor)
    return None if actor in (None, TRAINED) else REGISTRY.open(ACTOR, actor)


def _refuse_function(given: object) -> None:
    if callable(given) and not isinstance(given, type):
        raise CoveyError(
            "A plain function is not an actor. Make the function an actor first, with covey.actor(function)."
        )


def evaluate(
    policy: Source,
    *,
    episodes: int = RunSettings.eval_episodes,
    seed: int = 0,
    settings: Keys | None = None,
    expert: bool = False,
    diversity: bool = False,
    actor: Scripting = None,
    sides: SideSources | None = None,
) -> Evaluation:
    """Play episodes without exploration, and report the mean of each metric.

    Args:
        policy: A policy or any other actor, a run, a run folder, or a task's name for its shipped policy.
        episodes: The number of episodes.
        seed: Names a sequence of episodes, of which the first `episodes` are played.
        settings: Task and world settings to change, as dotted keys or nested tables, such as `{"task.horizon": 50}`.
        expert: Play the task's scripted expert. This is the same as `actor="expert"`.
        diversity: Also measure how differently the robots behave. This needs a trained policy with discrete actions.
        actor: An actor to play in the policy's place, in the same task and world: `"expert"`, `"idle"`, `"random"`,
            `"constant"`, a Python file that defines one actor, or the result of `covey.actor`.
        sides: In a task with sides, a mapping from a side to the actor that plays it: an actor, a run, a built-in
            actor's name or a Python file. The other sides keep their actors.

    Returns:
        The evaluation.
    """
    return score(prepare(policy, settings, expert, actor, sides=sides), episodes, seed, diversity)


def render(
    policy: Source,
    out: str | PathLike | None = None,
    *,
    seed: int = 0,
    settings: Keys | None = None,
    expert: bool = False,
    actor: Scripting = None,
    sides: SideSources | None = None,
) -> Path:
    """Draw one episode.

    Args:
        policy: A policy or any other actor, a run, a run folder, or a task's name for its shipped policy.
        out: The file to write. A `.gif` or `.mp4` is animated, and a `.png`, `.pdf` or `.svg` shows the robots' whole
            paths. MP4 needs the extra `video`. The default is `episode.gif`, numbered if that name is taken.
        seed: The episode is the first that `covey.evaluate` plays with this seed.
        settings: Task and world settings to change, as dotted keys or nested tables, such as `{"task.horizon": 50}`.
        expert: Play the task's scripted expert. This is the same as `actor="expert"`.
        actor: An actor to play in the policy's place, in the same task and world: `"expert"`, `"idle"`, `"random"`,
            `"constant"`, a Python file that defines one actor, or the result of `covey.actor`.
        sides: In a task with sides, a mapping from a side to the actor that plays it: an actor, a run, a built-in
            actor's name or a Python file. The other sides keep their actors.

    Returns:
        The file's path. A notebook displays the episode itself, unless the file is a PDF.
    """
    # Matplotlib takes half a second to import, which the start of training need not wait for.
    from covey.reporting.formats import writer
    from covey.reporting.picture import Picture

    path = free_name(Path(EPISODE)) if out is None else Path(out)
    write, played = writer(path), prepare(policy, settings, expert, actor, sides=sides)
    with draft_file(path) as draft:
        write(Picture(played.env.task, record(played, seed)), draft)
    return Episode(path)


def export(
    policy: Source,
    out: str | PathLike | None = None,
    *,
    seed: int = 0,
    simulator: str | PathLike | None = None,
    settings: Keys | None = None,
    expert: bool = False,
    actor: Scripting = None,
    sides: SideSources | None = None,
) -> Export:
    """Write one episode as a script for the Robotarium, which needs neither JAX nor Covey.

    The script is kept only if it passes a dry run, and if its actions, commands, rewards and metrics in that dry run
    agree with Covey's.

    Args:
        policy: A policy or any other actor, a run, a run folder, or a task's name for its shipped policy.
        out: The script to write, whose name ends in `.py`. The default is `experiment.py`, numbered if that name is
            taken.
        seed: The episode is the first that `covey.evaluate` plays with this seed.
        simulator: A checkout of the official Robotarium simulator, version 2, for the dry run. Without it, the dry run
            uses a stand-in for the testbed.
        settings: Task and world settings to change, as dotted keys or nested tables, such as `{"task.horizon": 50}`.
        expert: Play the task's scripted expert. This is the same as `actor="expert"`.
        actor: An actor to play in the policy's place, in the same task and world: `"expert"`, `"idle"`, `"random"`,
            `"constant"`, a Python file that defines one actor, or the result of `covey.actor`.
        sides: In a task with sides, a mapping from a side to the actor that plays it: an actor, a run, a built-in
            actor's name or a Python file. The other sides keep their actors.

    Returns:
        The script's path and the results of its dry run.
    """
    from covey.testbeds.robotarium.script.dry_run import check_simulator, checked_dry_run
    from covey.testbeds.robotarium.script.program import Program, duration, script_of

    path = free_name(Path(EXPERIMENT)) if out is None else Path(out)
    if path.suffix != ".py":
        raise CoveyError(f"The script's name must end in .py, and {str(path)!r} does not.")
    if simulator is not None:
        check_simulator(simulator := Path(simulator))
    program = Program(prepare(policy, settings, expert, actor, sides=sides), seed)
    with draft_file(path) as draft:
        draft.write_text(script_of(program), encoding="utf-8")
        result = checked_dry_run(program, draft, simulator)
        if program.first.step.safety.touching is not None and result.figures["touching"]:
            raise CoveyError("A robot touched a solid in the script's dry run. Try another --seed.")
    return Export(path, result.verdict, result.figures, duration(program.env))
