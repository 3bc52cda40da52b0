"""Summaries of scores. The interquartile mean and its bootstrap follow Agarwal et al. (2021)."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

DRAWS = 2000
TAILS = (0.025, 0.975)  # of a 95% interval
INTERVAL_SEEDS = 5  # with fewer, even the range of all the seeds misses their median over 12% of the time

Runs = Float[np.ndarray, "seeds 2"]  # each run's mean, and its standard error over episodes


class Estimate(NamedTuple):
    """A mean with its uncertainty.

    Attributes:
        mean: The mean over episodes.
        sem: The standard error of that mean, which is 0 for a single episode.
    """

    mean: float
    sem: float

    @classmethod
    def of(cls, samples: Float[np.ndarray, " samples"]) -> "Estimate":
        samples = samples.astype(np.float64)
        sem = samples.std(ddof=1) / math.sqrt(len(samples)) if len(samples) > 1 else 0.0
        return cls(float(samples.mean()), float(sem))

    @classmethod
    def over_seeds(cls, runs: Runs) -> "Estimate":
        """Seeds share their episodes, so their spread leaves out the episodes' sampling error, which is added here.

        This overestimates: the noise that seeds do not share is counted both in a run's own error and in their spread.
        """
        means, sems = runs.T
        mean, sem = cls.of(means)
        return cls(mean, math.sqrt(sem**2 + np.mean(sems**2)))


def interquartile_mean(tasks: Sequence[Float[np.ndarray, "*batch _seeds"]]) -> Float[np.ndarray, "*batch"]:
    """The mean of all the runs without their lowest and highest quarter, each rounded down to whole runs.

    Every task has the same weight, which its runs share.
    """
    scores = np.concatenate(tasks, axis=-1)
    weights = np.concatenate([np.full(runs.shape[-1], 1 / runs.shape[-1] / len(tasks)) for runs in tasks])
    cut = len(weights) // 4 / len(weights)
    kept = np.diff(weights[scores.argsort()].cumsum(axis=-1).clip(cut, 1 - cut), prepend=cut)
    return (np.sort(scores) * kept).sum(axis=-1) / kept.sum(axis=-1)


def interval(tasks: Sequence[Runs], episodes: int) -> tuple[float, float] | None:
    """A 95% interval for the interquartile mean, or none where the runs cannot show how much they vary.

    It spans two intervals. The stratified bootstrap follows skewed scores, but is far too narrow with few seeds.
    Shifting each task's runs by Student's t allows for few seeds, as in the Behrens-Fisher interval. In both, a further
    shift stands for the error of the episodes, which a task's runs share.
    """
    varies = any(np.ptp(runs[:, 0]) or runs[:, 1].any() for runs in tasks)
    if min(map(len, tasks)) < INTERVAL_SEEDS or episodes < 2 or not varies:
        return None
    rng, resampled, shifted = np.random.default_rng(0), [], []
    for scores, errors in (runs.T for runs in tasks):
        of_episodes = np.sqrt(np.mean(errors**2)) * rng.permutation(_student(episodes - 1))
        kept = len(scores) - len(scores) // 4 * 2  # only these count, as trimming can double a mean's variance
        of_seeds = scores.std(ddof=1) / math.sqrt(kept) * rng.permutation(_student(len(scores) - 1))
        resampled.append(rng.choice(np.sort(scores), (DRAWS, len(scores))) + of_episodes[:, None])
        shifted.append(scores + (of_seeds + of_episodes)[:, None])
    ends = np.quantile([interquartile_mean(resampled), interquartile_mean(shifted)], TAILS, axis=1, method="hazen")
    return float(ends.min()), float(ends.max())


class Difference(NamedTuple):
    mean: float
    interval: tuple[float, float] | None


def paired_difference(
    first: Float[np.ndarray, "_seeds episodes"], second: Float[np.ndarray, "_seeds episodes"]
) -> Difference:
    """The first method's mean less the second's on the same episodes, with a 95% interval.

    Its variance is that of the episodes' differences, plus that of each method's seeds if it has several. The degrees
    of freedom are Welch's.
    """
    from scipy.special import stdtrit  # slow to import

    by_episode = first.mean(axis=0, dtype=float) - second.mean(axis=0, dtype=float)
    mean, samples = float(by_episode.mean()), [by_episode, *(x.mean(axis=1, dtype=float) for x in (first, second))]
    if len(by_episode) < 2:
        return Difference(mean, None)
    variances, freedoms = np.array([(x.var(ddof=1) / len(x), len(x) - 1) for x in samples if len(x) > 1]).T
    if not (total := variances.sum()):
        return Difference(mean, (mean, mean))
    half = float(stdtrit(total**2 / (variances**2 / freedoms).sum(), TAILS[1])) * math.sqrt(total)
    return Difference(mean, (mean - half, mean + half))


@cache
def _student(freedom: int) -> Float[np.ndarray, " draws"]:
    """Evenly spaced quantiles of Student's t, whose tails are more exact than those of random draws."""
    from scipy.special import stdtrit  # slow to import

    return stdtrit(freedom, (np.arange(DRAWS) + 0.5) / DRAWS)
