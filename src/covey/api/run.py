"""What training returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from covey.api.policies import EPISODE, EXPERIMENT
from covey.errors import CoveyError, require_known
from covey.evaluation import markup
from covey.evaluation.scoring import Evaluation, as_html
from covey.runs import folder
from covey.runs.files import Output
from covey.runs.folder import StoredActor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Run(Output):
    """A finished run. It can be passed wherever its folder's path is expected, and a notebook displays its scores.

    Attributes:
        path: The run folder.
        policy: The trained policy, as `covey.load` returns it.
        evaluation: The policy's evaluation after training.
        trials: An evaluation for each entry of the setting `run.trials`, by that entry.
        not_exported: `None`, or the reason that the folder has no script, such as a team too large for the testbed.
        not_drawn: `None`, or the reason that the folder has no animation.
    """

    policy: StoredActor
    evaluation: Evaluation
    trials: dict[str, Evaluation]
    not_exported: str | None = None
    not_drawn: str | None = None

    @property
    def stopped_early(self) -> bool:
        """Whether a progress function ended the run before `run.steps`."""
        return folder.stopped_early(self.path)

    def history(self) -> dict[str, np.ndarray]:
        """Read the training log, `metrics.csv`.

        Returns:
            An array for each column, with an entry for each update. The columns are `steps`, `seconds`, `episodes`,
            `return`, the task's metrics and the algorithm's diagnostics. The return and the metrics are means over the
            episodes that ended in the update, and are NaN if none did. With `run.eval_every`, the columns `eval/return`
            and `eval/METRIC` hold the evaluations, and are NaN between them.
        """
        if not (self.path / folder.METRICS).exists():
            raise CoveyError(f"{self.path} has no training log. Scripted actors and shipped policies have none.")
        return folder.read_history(self.path)

    def plot(self, metric: str | None = None, axes: "Axes | None" = None) -> "Figure":
        """Plot the learning curve against training steps.

        The curve has at most 60 points, each the mean of consecutive updates. Robots explore during training, so the
        curve can end below the run's evaluation. The evaluations of `run.eval_every` are a dashed line with dots.

        Args:
            metric: Any column of `history()`. The default is the task's headline metric.
            axes: Matplotlib axes to draw on, so that several runs can share a plot. The line is labelled with the
                name of the run folder, for `axes.legend()`.

        Returns:
            The Matplotlib figure. A notebook displays it, and its `savefig` writes it to a file.
        """
        from covey.reporting.plots import learning_curve  # Matplotlib is slow to import

        history, metric = self.history(), metric or self.policy.env.task.headline
        require_known("metric", metric, history)
        if np.isnan(history[metric]).all():
            raise CoveyError(f"No episode ended during training, so the log has no {metric}. Train for more steps.")
        return learning_curve(history, metric, self.path.name, axes)

    def _repr_html_(self) -> str:
        env = self.policy.env
        scores = {name: trial.metrics[env.task.headline] for name, trial in self.trials.items()}
        animation = f"It has no animation. {self.not_drawn}" if self.not_drawn else f"Its animation is {EPISODE}."
        script = f"It has no script. {self.not_exported}" if self.not_exported else f"Its script is {EXPERIMENT}."
        parts = [
            markup.paragraph(f"The run is in the folder {self.path}. {animation} {script}"),
            as_html(self.evaluation, env),
            markup.estimates(["Trial", f"Mean {env.task.headline}"], scores) if scores else "",
        ]
        return "".join(parts)
