"""The main job: train a team, score it, save it, draw it and export it."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from importlib import import_module
from os import PathLike
from pathlib import Path

import jax

from covey import devices
from covey.actors.scripted import FunctionActor
from covey.api.policies import EPISODE, TARGETS, export, render, usual_target
from covey.api.process import REGISTRY, on_every_core
from covey.api.run import Run
from covey.config import data_files
from covey.config.code import code_of
from covey.config.keys import Keys, of_arguments
from covey.config.registry import TASK, ClassLike
from covey.config.resolution import merged
from covey.config.settings import Settings, TrainingSettings
from covey.errors import CoveyError
from covey.runs import folder, writing
from covey.runs.fit import Callback, fit
from covey.runs.folder import StoredActor
from covey.runs.names import run_name
from covey.runs.start import ActorLike, Resolver, SidesLike
from covey.training import hosts, memory
from covey.training.loop import Progress


@on_every_core
def train(
    task: ClassLike | None = None,
    *,
    algo: ClassLike | None = None,
    net: ClassLike | None = None,
    seed: int | None = None,
    steps: float | None = None,
    config: str | PathLike | None = None,
    settings: Keys | None = None,
    out: str | PathLike | None = None,
    progress: Callback | bool | None = None,
    start: ActorLike | None = None,
    trust: bool = False,
    sides: SidesLike | None = None,
) -> Run:
    """Train a team, evaluate it, and save a run folder with its weights, an animation and an export.

    Settings start from the recipe for the task and algorithm. They are overridden in turn by those of `start`, by
    `config`, by the named arguments and by `settings`.

    Ctrl-C saves a checkpoint and raises `KeyboardInterrupt`. SIGTERM saves a checkpoint and is then passed on.
    `covey.resume` continues from either.

    On a CPU, training uses one core for each of its `algo.shards`. That needs one JAX device for each core, which Covey
    asks for when any of its functions that make or load an environment is first called. If your own code has started
    JAX before that, training uses one core, and warns once.

    Args:
        task: A task's name, a Python file or a class. The default is the task of `start`.
        algo: An algorithm's name, a Python file or a class.
        net: A network's name, a Python file or a class.
        seed: The training seed. The default is 0.
        steps: The number of training steps, each of which is one time step of one environment. It is rounded up to a
            whole number of updates.
        config: A TOML file of settings.
        settings: Settings as dotted keys or nested tables, such as `{"task.robots": 6}`.
        out: The new run folder, which must be absent or empty. The default is a new folder in `runs/`.
        progress: `True` shows a progress bar, in a notebook or on standard error. A function is called after each
            update with a `Progress`, which has the steps and scores so far and the current `policy`, and can `stop` the
            run.
        start: A policy, a run, a run folder or a task's name, whose weights training starts from.
        trust: Allow the Python code that a run folder holds (a user's task, network, algorithm or actor) to run.
        sides: In a task with sides, a mapping from a side to a fixed actor that plays it. The other sides learn.

    Returns:
        The finished run.
    """
    if task is not None:
        REGISTRY.open(TASK, task)  # which registers a class, so that this process can load the run
    named = {"algo.name": algo, "net.name": net, "run.seed": seed, "run.steps": steps}
    registry, typed = REGISTRY.open_all(of_arguments(named, settings))
    chosen, first = Resolver(registry, trust).resolve(task, merged(registry, config, typed), start, sides)
    _register_functions(chosen)
    _check_machine(chosen, progress)
    path = Path("runs", run_name(chosen, [])) if out is None else Path(out)
    return _complete(writing.begin(path, chosen, first, numbered=out is None), chosen, progress)


@on_every_core
def resume(run: str | PathLike, *, progress: Callback | bool | None = None, trust: bool = False) -> Run:
    """Continue an interrupted run from its latest checkpoint.

    A finished run is not trained again. It gets its script or animation if one is missing, and is returned, so this
    also opens an earlier run for plotting. Ctrl-C and SIGTERM save a checkpoint, as in `covey.train`.

    Args:
        run: A run or a run folder.
        progress: `True` shows a progress bar, in a notebook or on standard error. A function is called after each
            update with a `Progress`, which has the steps and scores so far and the current `policy`, and can `stop` the
            run.
        trust: Allow the Python code that a run folder holds (a user's task, network, algorithm or actor) to run.

    Returns:
        The finished run.
    """
    path = Path(run)
    if not folder.is_run(path):
        raise CoveyError(f"{path} is not a run. Name the folder that `covey train` was writing, which is in runs/.")
    folder.refuse_part(path)
    settings = folder.load_settings(REGISTRY, path, trust)
    if not folder.finished(path):
        for data in data_files.changed(folder.recorded(path, "data")):
            raise CoveyError(
                f"{data} has changed since {path} began to train on it. Undo the edit, or start a new run from this "
                "one with `covey train --from`."
            )
        _check_machine(settings, progress)
    return _complete(writing.hold(path), settings, progress)


def _register_functions(settings: Settings) -> None:
    """A run stores only the name of a fixed actor that came from no file, and finds it again by that name."""
    functions = {type(x) for x in settings.fixed.values() if isinstance(x, FunctionActor) and not code_of(type(x))}
    if len({cls.name for cls in functions} - {"lambda"}) < len(functions):
        raise CoveyError("A run finds a side's function by its name. Define each with def, under a name of its own.")
    for cls in functions:
        REGISTRY.register(cls)


def _check_machine(settings: Settings, progress: Callback | bool | None) -> None:
    used, cores = settings.devices(), devices.core_count()
    memory.require(settings.memory())
    if not isinstance(settings, TrainingSettings) or used >= cores or jax.default_backend() != "cpu":
        return
    if not devices.count_is_chosen() and settings.algo.shards > 1:
        _warn_once(
            f"Training uses 1 of {cores} cores, because JAX was already running with one CPU device when Covey was "
            "first called. To use more, restart Python or the notebook's kernel, and either call Covey before JAX "
            f"makes its first array or set the environment variable JAX_NUM_CPU_DEVICES={cores} before importing JAX."
        )
    elif progress is True and used == settings.algo.shards:  # the recipe's choice, so only someone watching is told
        _warn_once(
            f"Training uses {used} of {cores} cores, one for each shard of its environments. To use more, raise the "
            "settings algo.shards and algo.envs together. They change the result, so Covey does not raise them itself."
        )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("covey").warning(message)


def _complete(lock: AbstractContextManager[Path], settings: Settings, progress: Callback | bool | None) -> Run:
    if progress is True:
        from covey.api.progress import training_display

        with training_display("Compiling") as display:
            return _complete(lock, settings, display.show)
    with ExitStack() as stack:
        # Matplotlib is imported while training waits for its kernels. If that fails, both later jobs will say why.
        importing = stack.enter_context(ThreadPoolExecutor(1)).submit(import_module, "covey.reporting.picture")

        def report(update: Progress) -> object:
            wait([importing])  # two threads that import Matplotlib at once can deadlock
            return progress and progress(update)

        path = Path(hosts.on_leader(lambda: str(stack.enter_context(lock))))
        fit({path: settings}, report)
    (evaluation, trials), policy = folder.read_evaluations(path, settings), folder.match_in(path, settings)

    def add(job: Callable[[StoredActor, Path], object], name: str) -> str | None:
        return None if (path / name).exists() else _try(partial(job, policy, path / name))

    def add_both() -> list[str | None]:
        with ThreadPoolExecutor(1) as pool:  # the episode is drawn while the script's dry run has another core
            drawing = pool.submit(add, render, EPISODE)
            target = usual_target(settings.env)
            return [add(partial(export, target=target), TARGETS[target]), drawing.result()]

    not_exported, not_drawn = hosts.on_leader(add_both)
    if not_drawn and hosts.leading():
        logging.getLogger("covey").warning(f"{path} is saved, but its episode could not be drawn. {not_drawn}")
    return Run(path, policy, evaluation, trials, not_exported, not_drawn)


def _try(job: Callable[[], object]) -> str | None:
    """Draw or export a run, and return the reason for any failure. Raising would hide that the run is saved."""
    try:
        job()
    except CoveyError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
