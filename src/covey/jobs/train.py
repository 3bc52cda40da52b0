"""The main job: train a team, score it, save it, draw it and export it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from covey.analysis.evaluation import Evaluation
from covey.errors import CoveyError
from covey.jobs.policies import EPISODE, EXPERIMENT, evaluate, export, render
from covey.learn.loop import Progress, learn
from covey.nets.policy import Policy
from covey.runs import folder
from covey.runs.files import free_name
from covey.runs.settings import Keys, Settings, resolve


@dataclass(frozen=True)
class Run(PathLike):
    """Stands for its folder wherever a path is wanted."""

    path: Path
    policy: Policy
    evaluation: Evaluation
    not_exported: str | None  # why the folder has no script, such as a team too large for the testbed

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
    """The task's recipe is overridden by the `config` file, then by the arguments before it, then by `settings`."""
    named = {"algo.name": algo, "net.name": net, "run.seed": seed, "run.steps": steps}
    chosen = resolve(task, config, {key: value for key, value in named.items() if value is not None}, settings or {})
    path = _default_folder(chosen) if out is None else Path(out)
    folder.check_free(path)

    log = []

    def report(news: Progress) -> None:
        log.append(news)
        if progress:
            progress(news)

    policy = learn(chosen.env, chosen.net, chosen.algo, chosen.run.seed, chosen.run.steps, report)
    evaluation = evaluate(policy, episodes=chosen.run.eval_episodes)
    path = folder.save(path, chosen, policy, log, evaluation.as_dict())
    with ThreadPoolExecutor(1) as pool:  # the dry run is another process, so it can use another core
        exported = pool.submit(export, policy, path / EXPERIMENT)
        render(policy, path / EPISODE)
    try:
        exported.result()
    except CoveyError as error:
        return Run(path, policy, evaluation, str(error))
    return Run(path, policy, evaluation, None)


def _default_folder(settings: Settings) -> Path:
    return free_name(
        Path("runs", f"{settings.task.name}-{settings.algo.name}-{settings.net.name}-seed{settings.run.seed}")
    )
