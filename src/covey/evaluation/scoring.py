"""A policy's score."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from covey import compiler
from covey.actors.actor import Actor
from covey.actors.match import Sides
from covey.actors.scripted import TRAINED, Expert, Scripted
from covey.env import Env, masks
from covey.errors import CoveyError, require_whole
from covey.evaluation import markup
from covey.evaluation.diversity import in_episodes
from covey.evaluation.episodes import MAX_EPISODES, begin, episode_keys, play, record_from
from covey.evaluation.statistics import Estimate
from covey.nets.policy import Policy
from covey.sim.safety import Safety

BATCH = 250  # episodes played at once: always this many, so that an episode does not depend on how many are asked for


@dataclass(frozen=True)
class Evaluation:
    """The results of episodes that were played without exploration. A notebook displays them as a table.

    Attributes:
        task: The task's name.
        episodes: The number of episodes.
        seed: The seed of the episodes.
        parameters: The number of the actor's weights, which is 0 for a scripted actor.
        episode_return: The undiscounted return, averaged over robots. It has a `mean` and a standard error, `sem`.
        metrics: Each of the task's metrics at the episode's last time step, by name, with its `mean` and `sem`. A task
            with sides has each side's return here, such as `prey_return`.
        violations: The number of episodes with a violation at any tick, for each kind: `too_close`, `outside` and, in a
            task with solids, `touching`.
        guard_rate: The share of all robots' ticks in which the guard held a robot still.
        diversity: How differently the robots behave, from 0 to 1, or `None` if that was not asked for.
    """

    task: str
    episodes: int
    seed: int
    parameters: int
    episode_return: Estimate
    metrics: dict[str, Estimate]
    violations: dict[str, int]
    guard_rate: float
    diversity: Estimate | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `covey eval --json` prints, in which `episode_return` has the key `return`."""
        return {
            "task": self.task,
            "episodes": self.episodes,
            "seed": self.seed,
            "parameters": self.parameters,
            "return": self.episode_return._asdict(),
            "metrics": {name: estimate._asdict() for name, estimate in self.metrics.items()},
            "violations": self.violations,
            "guard_rate": self.guard_rate,
        } | ({"diversity": self.diversity._asdict()} if self.diversity else {})

    def _repr_html_(self) -> str:
        return as_html(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Evaluation":
        """Rebuild an evaluation from the result of `as_dict`, or from a run's `evaluation.json`."""
        return cls(
            **{key: stored[key] for key in ("task", "episodes", "seed", "parameters", "violations", "guard_rate")},
            episode_return=Estimate(**stored["return"]),
            metrics={name: Estimate(**estimate) for name, estimate in stored["metrics"].items()},
            diversity=Estimate(**stored["diversity"]) if "diversity" in stored else None,
        )


def as_html(evaluation: Evaluation, env: Env | None = None) -> str:
    """With `env`, the headline metric comes first, and figures that mean nothing in that task are left out."""
    estimates = dict(sorted(evaluation.metrics.items(), key=lambda x: not env or x[0] != env.task.headline))
    estimates |= {} if env and env.sides else {"return": evaluation.episode_return}
    estimates |= {"diversity": evaluation.diversity} if evaluation.diversity else {}
    rows = [(name, f"{mean:.3f}", f"{sem:.3f}") for name, (mean, sem) in estimates.items()]
    counts = "; ".join(f"{kind.replace('_', ' ')}: {count:,}" for kind, count in evaluation.violations.items())
    parts = [
        markup.paragraph(f"Evaluation of {evaluation.task} on {evaluation.episodes:,} episodes:"),
        markup.table(["Metric", "Mean", "Standard error"], rows),
        "" if env and not env.dynamics.collides else markup.paragraph(f"Episodes with robots {counts}."),
    ]
    return "".join(parts)


def score(actor: Actor, episodes: int, seed: int, diversity: bool = False) -> Evaluation:
    if diversity and not isinstance(actor, Policy):
        raise CoveyError("Diversity is measured on a network's outputs, and this actor has none. Leave it out.")
    if diversity and actor.env.world.continuous:
        raise CoveyError("Diversity compares the probabilities of moves, and this policy has none. Leave it out.")
    require_whole("The number of episodes", episodes, 1, MAX_EPISODES)
    env = actor.env
    keys = episode_keys(seed, math.ceil(episodes / BATCH) * BATCH).reshape(-1, BATCH)
    kept = [_outcomes(actor, batch) for batch in keys]
    episode_return, metrics, safety, steps = jax.tree.map(lambda *parts: np.concatenate(parts)[:episodes], *kept)
    if env.layout.action_mask and safety.invalid_actions.any():
        spoilt = keys.ravel()[safety.invalid_actions.argmax()]
        masks.require_some_left(env, record_from(actor, begin(actor, spoilt)).states.step)
    _check_sound(actor, episode_return, metrics, safety)
    return Evaluation(
        task=env.task.name,
        episodes=int(episodes),
        seed=int(seed),
        parameters=getattr(actor, "parameters", 0),
        episode_return=Estimate.of(episode_return),
        metrics={name: Estimate.of(values) for name, values in metrics.items()},
        violations={kind: int((counts > 0).sum()) for kind, counts in safety.violations.items()},
        guard_rate=float(safety.guarded.sum() / (steps.sum() * env.task.ticks * env.robots)),
        diversity=Estimate.of(_diversities(actor, keys)[:episodes]) if diversity else None,
    )


def _outcomes(actor: Actor, keys: PRNGKeyArray) -> tuple:
    """The rest of a batch's end state is let go before the next batch is played."""
    end = play(actor, keys)
    return jax.device_get((end.episode_return, end.step.metrics, end.step.safety, end.state.time))


def _diversities(actor: Actor, batches: PRNGKeyArray) -> np.ndarray:
    return np.concatenate([compiler.jit(in_episodes)(actor, keys) for keys in batches])


def _check_sound(actor: Actor, episode_return: np.ndarray, metrics: dict[str, np.ndarray], safety: Safety) -> None:
    """Name the first quantity that spoils the score, in the order in which one spoils the next."""
    who, in_task = "policy", "`covey check` looks for the cause in a task."
    cause = f"Its observation may not be finite. {in_task}"
    if isinstance(actor, Expert):
        who, cause = "expert", "Correct the task's expert."
    elif isinstance(actor, Scripted):
        who, cause = f"actor {actor.name}", "Correct its function."
    elif isinstance(actor, Sides) and actor.name != TRAINED:
        who, cause = f"match {actor.name}", f"Correct the function of its scripted actor. {in_task}"
    moves = (
        "" if actor.env.world.continuous else f", or not one of the moves 0 to {len(actor.env.action_space.moves) - 1}"
    )
    moves += ", or masked" if actor.env.layout.action_mask else ""
    faults = {
        f"an action of the {who} is NaN or infinite{moves}. {cause}": safety.invalid_actions > 0,
        f"the reward is NaN or infinite. {in_task}": ~np.isfinite(episode_return),
        **{f"the metric {name} is NaN or infinite. {in_task}": ~np.isfinite(x) for name, x in metrics.items()},
    }
    for fault, spoilt in faults.items():
        if spoilt.any():
            raise CoveyError(f"Scoring stopped: in {spoilt.sum():,} of {len(spoilt):,} episodes, {fault}")
