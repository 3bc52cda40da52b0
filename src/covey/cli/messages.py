"""What the commands print."""

import inspect
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from covey.api.policies import EPISODE, TARGETS, Export, usual_target
from covey.api.process import REGISTRY
from covey.api.speed import Speed
from covey.api.train import Run
from covey.api.tune import BEST, PLOT, Tuning
from covey.config.registry import TASK
from covey.env import Env
from covey.errors import CoveyError
from covey.evaluation import published
from covey.evaluation.scoring import Evaluation, caption, shown
from covey.sim import robot_files
from covey.sim.robots import TICK
from covey.sweeps.space import Trial
from covey.sweeps.sweep import Sweep, SweepProgress
from covey.tasks import Task
from covey.tasks.declarations import Benchmark
from covey.tasks.task import lab_of

if TYPE_CHECKING:  # these import Matplotlib, which training need not wait for
    from covey.api.compare import Comparison
    from covey.api.robustness import Robustness


def _table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(f"{cell!s:{width}}" for cell, width in zip(row, widths, strict=True)).rstrip())


def _explain_kernel(env: Env) -> None:
    if why_slow := env.dynamics.describe(env.world, env.robots)[1]:
        print(why_slow)


def show_tasks() -> None:
    rows = [("task", "robots", "time steps", "published best", "summary")]
    for name in REGISTRY.names(TASK):
        try:
            task = REGISTRY.find(TASK, name)
        except CoveyError as error:  # one broken package must not hide the rest
            rows.append((name, "", "", "", str(error)))
            continue
        best = "none"
        if bests := published.bests(task):
            options = ", ".join(f"task.{option}={value}" for option, value in Benchmark.of(task).options.items())
            best = f"{task.headline} {bests[task.headline]:g}" + (f" ({options})" if options else "")
        rows.append((name, str(task.robots), str(task.horizon), best, (inspect.getdoc(task) or "").partition("\n")[0]))
    _table(rows)


def show_evaluation(evaluation: Evaluation, env: Env) -> None:
    task, (setting, _) = env.task, env.dynamics.describe(env.world, env.robots)
    bests = published.bests(type(task)) if published.comparable(env) else {}
    print(f"{task.name}: {env.robots} robots, {evaluation.episodes:,} episodes, {setting}")
    rows = [("metric", "mean", "std. error", "published best" if bests else "")]
    for name, (mean, sem) in evaluation.figures(task).items():
        rows.append((name, f"{mean:.3f}", f"{sem:.3f}", f"{bests[name]:g}" if name in bests else ""))
    _table(rows)
    if env.dynamics.collides:
        print(evaluation.violations_text)
        print(f"The safety guard held the average robot still for {evaluation.guard_rate:.4%} of the time.")
    _explain_kernel(env)


def show_robustness(robustness: "Robustness", env: Env) -> None:
    task, undisturbed = env.task, robustness.steps["none"]
    print(f"{task.name}: {env.robots} robots, {undisturbed.episodes:,} episodes at each disturbance level")
    rows = []
    gain = undisturbed.metrics[task.headline].mean - Benchmark.of(task).idle_score
    clear = abs(gain) > 2 * undisturbed.metrics[task.headline].sem  # a share of mere noise would mislead
    for name, scored in robustness.steps.items():
        mean, sem = scored.metrics[task.headline]
        kept = f"{(mean - Benchmark.of(task).idle_score) / gain:.0%}" if clear else ""
        figures = [(task.headline, f"{mean:.3f}"), ("std. error", f"{sem:.3f}"), ("kept", kept)]
        figures += shown(task, {"return": f"{scored.episode_return.mean:.3f}"}).items()
        world = [(key, f"{x:g}") for key, x in robustness.levels[name].items()]
        rows.append([("level", name), *world, *figures, *scored.violations.items()])
    _table([[heading for heading, _ in rows[0]], *([value for _, value in row] for row in rows)])
    print("'kept' is the share of the undisturbed score that is left, counted from an idle team's score.")
    if not clear:
        print("It is blank because the undisturbed score is within two standard errors of an idle team's.")
    if undisturbed.violations:
        print(f"The last {len(undisturbed.violations)} columns count the episodes with each kind of violation.")
    print(f"Wrote {robustness.path}")


def show_comparison(comparison: "Comparison", task: Task | None = None) -> None:
    if comparison.cut_short_at is not None:
        print(f"The script was ended early. Both columns cover its first {comparison.cut_short_at} time steps.")
    rows = [(name, f"{x:.4g}", f"{comparison.covey[name]:.4g}") for name, x in shown(task, comparison.testbed).items()]
    _table([("", "testbed", "Covey"), *rows])
    mean, greatest = 1000 * comparison.mean_gap, 1000 * comparison.greatest_gap
    print(
        f"A robot's positions in the two episodes were {mean:.1f} mm apart on average, and {greatest:.1f} mm at most."
    )
    if comparison.estimates:
        print("To train in a world like this one, use these estimates:")
        print(" ".join(f"--set {key}={value:g}" for key, value in comparison.estimates.items()))
    for name, path in comparison.robot_files.items():
        robot = robot_files.parse(path.read_bytes()).low
        speeds = f"{robot.max_speed:g} m/s and {robot.max_turn_rate:g} rad/s"
        print(f"Wrote {path}: {name} showed a lag of {robot.lag:g} s, and top speeds of {speeds}.")
    if task and not lab_of(task).is_robotarium:
        if unmeasured := [str(x) for x in dict.fromkeys(lab_of(task).names) if x not in comparison.robot_files]:
            print(f"These models moved too little for their lag and speeds to be measured: {', '.join(unmeasured)}.")
    elif comparison.not_estimated:
        keys = ", ".join(comparison.not_estimated)
        print(f"Estimating these needs sensors that the task did not use, more motion or less noise: {keys}.")
    print(f"Wrote {comparison.path}")


def show_run(run: Run) -> None:
    show_evaluation(run.evaluation, run.policy.env)
    task = run.policy.env.task
    for name, trial in run.trials.items():
        score, episode_return = f"{trial.metrics[task.headline].mean:.3f}", f"{trial.episode_return.mean:.3f}"
        print(f"With {name}: {caption(task, score, episode_return)}")
    script = f"none. {run.not_exported}" if run.not_exported else run.path / TARGETS[usual_target(run.policy.env)]
    _table([("Run:", run.path), ("Episode:", "none" if run.not_drawn else run.path / EPISODE), ("Script:", script)])


def show_export(export: Export, env: Env, official: bool, target: str = "robotarium") -> None:
    figures, headline = export.figures, env.task.headline
    print(f"Wrote {export.path}")
    if env.world.filtered() != env.world:
        print("The testbed rejects collisions, so the script runs a barrier at every tick, unlike this policy's world.")
    stand_in = "a stand-in for the testbed" if target == "robotarium" else "ideal robots"
    print(f"Dry run on {'the official simulator' if official else stand_in}: {export.verdict}")
    score, episode_return = f"{figures[headline]:g}", f"{figures['return']:.1f}"
    print(f"Its episode scored {caption(env.task, score, episode_return)}.")
    print(
        f"A control cycle took {figures['tick_ms_mean']:.1f} ms on average and {figures['tick_ms_max']:.1f} ms at "
        f"most. {'The testbed' if target == 'robotarium' else 'A tick'} allows {1000 * TICK:g} ms."
    )
    if figures["tick_ms_max"] > 1000 * TICK:
        print("A rare slow cycle usually means that this computer was busy. The average is what matters.")
    advice = {
        "robotarium": f"Ask the testbed for a duration of {export.duration} s, "
        "which allows for the slowest start-up reported there.",
        "python": "Call Controller().step(poses) once in every tick.",
        "ros2": f"Set your topics in {export.path / 'config' / 'params.yaml'}. Its README says how to run it.",
    }
    print(advice[target])


def show_sweep_progress(progress: SweepProgress) -> None:
    outcome = "" if progress.error is None else f" failed: {progress.error}"
    print(f"[{progress.done}/{progress.total}] {progress.path.name}{outcome}", flush=True)


def show_sweep(sweep: Sweep) -> None:
    print(f"{len(sweep.trained)} trained, {len(sweep.skipped)} skipped as finished, {len(sweep.failed)} failed.")
    if sweep.failed:
        print("Run the same command again to retry the failed ones.")
    if sweep.trained or sweep.skipped:
        print(f"To compare them: covey report {shlex.quote(str(sweep.path))}")


def show_trial(trial: Trial) -> None:
    outcome = f"failed: {trial.error}" if trial.error else f"scored {trial.score:.4g}"
    outcome += ", and was stopped early" if trial.stopped_early else ""
    values = " ".join(f"{key}={value}" for key, value in trial.values.items())
    print(f"Trial {trial.number}{'' if trial.number else ' (the default)'} {outcome}\n  {values}", flush=True)


def show_tuning(tuning: Tuning, train: str) -> None:
    print(tuning.verdict)
    print(f"Wrote {tuning.path / BEST} and {tuning.path / PLOT}")
    if tuning.better:
        print(f"To train with it: {train} --config {shlex.quote(str(tuning.path / BEST))}")


def show_speed(speed: Speed, env: Env) -> None:
    print(
        f"{speed.task}: {speed.decisions_per_s:,.0f} time steps/s with {speed.envs:,} environments of {speed.robots} "
        f"robots ({speed.kernel} kernel, compiled in {speed.compile_s:.1f} s)"
    )
    _explain_kernel(env)
