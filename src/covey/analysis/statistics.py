"""Summaries of scores. The interquartile mean and its interval follow Agarwal et al. (2021)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

RESAMPLES = 5000
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    sem: float  # the standard error of the mean; 0 for a single sample

    @classmethod
    def of(cls, samples: Float[np.ndarray, " samples"]) -> "Estimate":
        samples = samples.astype(np.float64)
        sem = samples.std(ddof=1) / math.sqrt(len(samples)) if len(samples) > 1 else 0.0
        return cls(float(samples.mean()), float(sem))


class Interval(NamedTuple):
    middle: float
    low: float
    high: float


def interquartile_mean(scores: Float[np.ndarray, "*batch runs"]) -> Float[np.ndarray, "*batch"]:
    """The mean without the lowest and highest quarter, each rounded down to whole runs."""
    cut = scores.shape[-1] // 4
    return np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(axis=-1)


def bootstrap(tasks: Sequence[Float[np.ndarray, " seeds"]]) -> Interval:
    """The interquartile mean of all the runs. Seeds are resampled within each task, so every task keeps its weight."""
    rng = np.random.default_rng(0)
    resampled = np.hstack([rng.choice(scores, (RESAMPLES, len(scores))) for scores in tasks])
    low, high = np.quantile(interquartile_mean(resampled), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(float(interquartile_mean(np.concatenate(tasks))), float(low), float(high))
