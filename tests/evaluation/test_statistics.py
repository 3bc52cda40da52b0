import numpy as np
import pytest
from scipy import stats

from covey.evaluation.statistics import Estimate, bootstrap, interquartile_mean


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
    np.testing.assert_allclose(interquartile_mean(scores), stats.trim_mean(scores, 0.25, axis=1))


def test_the_interval_is_scipy_s_stratified_bootstrap():
    rng = np.random.default_rng(1)
    tasks = [rng.normal(mean, 1, seeds) for mean, seeds in [(0, 10), (1, 8), (3, 12)]]

    def pooled(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis=axis)

    expected = stats.bootstrap(tasks, pooled, method="percentile", rng=rng).confidence_interval
    assert bootstrap(exact(tasks)) == pytest.approx((pooled(*tasks, axis=0), *expected), abs=0.03)


def test_differences_between_tasks_do_not_widen_it():
    assert bootstrap(exact([np.zeros(3), np.full(3, 10.0)])) == (5, 5, 5)


@pytest.mark.parametrize(("by_seed", "by_episode", "by_both"), [(0.05, 5, 1), (1, 5, 1), (1, 0, 0), (0.2, 1, 3)])
def test_the_error_over_seeds_has_the_known_variance_of_seeds_and_episodes(by_seed, by_episode, by_both):
    seeds, episodes = 3, 100
    found = [Estimate.over_seeds(runs) for runs in experiments(2000, seeds, episodes, by_seed, by_episode, by_both)]
    means, sems = np.transpose(found)
    true = by_seed**2 / seeds + by_episode**2 / episodes + by_both**2 / (seeds * episodes)
    assert means.var() == pytest.approx(true, rel=0.1)
    assert np.mean(sems**2) == pytest.approx(true + by_both**2 / episodes, rel=0.07)  # so it errs high


def test_the_interval_covers_the_truth_where_episodes_vary_more_than_seeds():
    intervals = [bootstrap([runs]) for runs in experiments(300, 5, 100, 0.2, 5, 1)]
    assert np.mean([low < 0 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.035)


def test_each_task_has_its_own_draw_of_episodes():
    runs = np.array([[0.0, 1.0]])
    assert bootstrap([runs, runs]) == pytest.approx((0, -1.96 / 2**0.5, 1.96 / 2**0.5), abs=0.08)
