from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from covey.evaluation.statistics import INTERVAL_SEEDS, Estimate, interquartile_mean, interval

SPREADS = {  # of a score over seeds
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(size=size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "one in five fails": lambda rng, size: (rng.uniform(size=size) > 0.2) + rng.normal(0, 0.05, size),
}


def exact(tasks):
    return [np.column_stack([scores, np.zeros_like(scores)]) for scores in tasks]


def experiments(count, seeds, episodes, by_seed, by_episode, by_both):
    """Runs that share their episodes, with a true mean of 0 and these standard deviations."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        scores = rng.normal(0, by_seed, (seeds, 1)) + rng.normal(0, by_episode, episodes)
        yield np.array([Estimate.of(run) for run in scores + rng.normal(0, by_both, scores.shape)])


@pytest.mark.parametrize("runs", [1, 3, 4, 7, 24])
def test_the_interquartile_mean_is_scipy_s_trimmed_mean(runs):
    scores = np.random.default_rng(runs).exponential(size=(5, runs))
    np.testing.assert_allclose(interquartile_mean([scores]), stats.trim_mean(scores, 0.25, axis=1))


def test_tasks_weigh_the_same_whatever_their_seeds():
    assert interquartile_mean([np.ones(10), np.zeros(2)]) == pytest.approx(0.5)
    few, many = (np.random.default_rng(seeds).exponential(size=seeds) for seeds in (4, 12))
    assert interquartile_mean([few, many]) == pytest.approx(stats.trim_mean([*few.repeat(3), *many], 0.25))


def test_an_interval_from_five_seeds_has_its_worked_value():
    half = 2.776 * 2.5**0.5 / 3**0.5  # Student's t for 4 degrees of freedom, the deviation, and the 3 runs kept
    assert interval(exact([np.arange(5.0)]), 500) == pytest.approx((2 - half, 2 + half), abs=0.002)


def test_the_interval_follows_scipy_s_bootstrap_where_that_is_wider():
    scores = np.repeat([0.0, 1.0], [3, 9])
    rng = np.random.default_rng(0)
    found = stats.bootstrap([scores], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=rng)
    assert interval(exact([scores]), 500)[0] == pytest.approx(found.confidence_interval.low)


def test_there_is_no_interval_from_few_seeds_or_one_episode_or_scores_that_never_vary():
    for seeds in range(1, INTERVAL_SEEDS):
        assert interval([np.random.default_rng(0).uniform(size=(count, 2)) for count in (10, seeds)], 500) is None
    assert interval(exact([np.arange(9.0)]), 1) is None
    assert interval(exact([np.zeros(5), np.full(5, 10.0)]), 500) is None


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.slow
@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("seeds", [[5], [6], [7], [8], [11], [20], [5, 10], [5, 5, 5, 5]], ids=str)
def test_the_interval_covers_the_true_interquartile_mean(spread, seeds):
    rng = np.random.default_rng(0)

    def tasks(counts):
        return [number / 2 + SPREADS[spread](rng, count) for number, count in enumerate(counts)]

    truth = stats.trim_mean(np.concatenate(tasks([200_000] * len(seeds))), 0.25)
    assert coverage([interval(exact(tasks(seeds)), 500) for _ in range(600)], truth) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [1, 0.2])
@pytest.mark.parametrize(("settings", "seeds"), [(1, 5), (1, 10), (2, 3), (4, 3)])
def test_the_interval_of_cash_s_lead_covers_the_true_lead(monkeypatch, seeds, settings, ratio):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or the import would leave it set
    lead, draws = import_module("cash").lead, np.random.default_rng(0).normal(size=(2000, 2, settings, seeds))
    leads = [lead(1 + ours, ratio * theirs) for ours, theirs in draws]
    assert coverage([(x["low"], x["high"]) for x in leads], 1) >= 0.93
    assert lead(*np.ones((2, 1, 10)))["low"] is lead(*draws[0, :, :1, :3])["low"] is None


@pytest.mark.parametrize(("by_seed", "by_episode", "by_both"), [(0.05, 5, 1), (1, 5, 1), (1, 0, 0), (0.2, 1, 3)])
def test_the_error_over_seeds_has_the_known_variance_of_seeds_and_episodes(by_seed, by_episode, by_both):
    seeds, episodes = 3, 100
    found = [Estimate.over_seeds(runs) for runs in experiments(2000, seeds, episodes, by_seed, by_episode, by_both)]
    means, sems = np.transpose(found)
    true = by_seed**2 / seeds + by_episode**2 / episodes + by_both**2 / (seeds * episodes)
    assert means.var() == pytest.approx(true, rel=0.1)
    assert np.mean(sems**2) == pytest.approx(true + by_both**2 / episodes, rel=0.07)  # so it errs high


@pytest.mark.parametrize("episodes", [3, 100])
def test_the_interval_covers_the_truth_where_episodes_vary_more_than_seeds(episodes):
    intervals = [interval([runs], episodes) for runs in experiments(300, 5, episodes, 0.2, 5, 1)]
    assert 0.93 <= coverage(intervals, 0) < 0.99


def test_each_task_has_its_own_draw_of_episodes():
    runs = np.tile([0.0, 1.0], (5, 1))
    assert interval([runs, runs], 500) == pytest.approx((-1.96 / 2**0.5, 1.96 / 2**0.5), abs=0.08)
