"""The main job: train a team, score it, save it, draw it and export it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from covey.analysis.evaluation import Evaluation
from covey.errors import CoveyError
from covey.jobs.policies import EPISODE, EXPERIMENT, evaluate, export, render
from covey.learn.loop import Progress, learn_together
from covey.nets.policy import Policy
from covey.runs import folder
from covey.runs.files import free_name
from covey.runs.grid import run_name
from covey.runs.keys import Keys
from covey.runs.settings import Settings, resolve


@dataclass(frozen=True)
class Run(PathLike):
    """Stands for its folder wherever a path is wanted."""

    path: Path
    policy: Policy
    evaluation: Evaluation
    trials: dict[str, Evaluation]
    not_exported: str | None = None  # why the folder has no script, such as a team too large for the testbed

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    task: str,
    *,
    algo: str | None = None,
    net: str | None = None,
    seed: int | None = None,
    steps: float | None = None,
    config: str | PathLike | None = None,
    settings: Keys | None = None,
    out: str | PathLike | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Run:
    """The recipe is overridden by the `config` file, then by the arguments before it, then by `settings`."""
    named = {"algo.name": algo, "net.name": net, "run.seed": seed, "run.steps": steps}
    chosen = resolve(task, config, {key: value for key, value in named.items() if value is not None}, settings or {})
    path = free_name(Path("runs", run_name(chosen, []))) if out is None else Path(out)
    folder.check_free(path)
    (run,) = fit({path: chosen}, progress)
    with ThreadPoolExecutor(1) as pool:  # the dry run is another process, so it can use another core
        exported = pool.submit(export, run.policy, run.path / EXPERIMENT)
        render(run.policy, run.path / EPISODE)
    try:
        exported.result()
    except CoveyError as error:
        return replace(run, not_exported=str(error))
    return run


def fit(runs: dict[Path, Settings], progress: Callable[[Progress], object] | None = None) -> list[Run]:
    """Train, score and save runs that differ only in their seeds."""
    chosen, logs = next(iter(runs.values())), {settings.run.seed: [] for settings in runs.values()}

    def report(seed: int, news: Progress) -> None:
        logs[seed].append(news)
        if progress:
            progress(news)

    reports = {seed: partial(report, seed) for seed in logs}
    trained = learn_together(chosen.training_env, chosen.net, chosen.algo, reports, chosen.run.steps)
    saved = []
    for (path, settings), policy in zip(runs.items(), trained, strict=True):
        policy = replace(policy, env=settings.env, trained_in=settings.env)
        scored = partial(evaluate, episodes=settings.run.eval_episodes, diversity=settings.run.diversity)
        evaluation, trials = scored(policy), {name: scored(policy.on(x)) for name, x in settings.trial_envs().items()}
        stored = evaluation.as_dict() | (
            {"trials": {name: x.as_dict() for name, x in trials.items()}} if trials else {}
        )
        saved.append(
            Run(folder.save(path, settings, policy, logs[settings.run.seed], stored), policy, evaluation, trials)
        )
    return saved
