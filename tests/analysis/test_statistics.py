import numpy as np
import pytest
from scipy import stats

from covey.analysis.statistics import bootstrap, interquartile_mean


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
    assert bootstrap(tasks) == pytest.approx((pooled(*tasks, axis=0), *expected), abs=0.03)


def test_differences_between_tasks_do_not_widen_it():
    assert bootstrap([np.zeros(3), np.full(3, 10.0)]) == (5, 5, 5)
