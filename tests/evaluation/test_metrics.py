import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from ftstore.evaluation import statistics
from ftstore.evaluation.statistics import Outcomes

# (weight, the model's score, the truth), from few values so that ties are common
ITEMS = st.lists(st.tuples(st.integers(0, 3), st.integers(-4, 4), st.integers(0, 3)), min_size=4, max_size=30)


def weighted_and_repeated(metric, items, truth_of):
    weights, found, truth = np.array(items).T
    truth = truth_of(truth)
    repeated = np.repeat(found, weights), np.repeat(truth, weights)
    assume(all(len(set(column)) > 1 for column in repeated))
    return metric(weights[:, None].astype(float), found.astype(float), truth.astype(float))[0], *repeated


@given(ITEMS)
def test_spearman_is_scipys(items):
    ours, found, truth = weighted_and_repeated(statistics.spearman, items, lambda truth: truth)
    assert ours == pytest.approx(stats.spearmanr(found, truth).statistic)


@given(ITEMS)
def test_yes_or_no_metrics_are_sklearns(items):
    metrics = pytest.importorskip("sklearn.metrics")
    ours, found, truth = weighted_and_repeated(statistics.gini, items, lambda truth: truth % 2)
    assert ours == pytest.approx(2 * metrics.roc_auc_score(truth, found) - 1)
    ours, found, truth = weighted_and_repeated(statistics.average_precision, items, lambda truth: truth % 2)
    assert ours == pytest.approx(metrics.average_precision_score(truth, found))


def test_the_interval_of_a_correlation_is_scipys():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=150)
    found = truth + rng.normal(size=150)
    ours = statistics.score("", "", statistics.spearman, [Outcomes(np.ones(150, bool), found, truth)]).model
    theirs = stats.bootstrap(
        (found, truth),
        lambda a, b: stats.spearmanr(a, b)[0],
        paired=True,
        n_resamples=1000,
        method="percentile",
        random_state=rng,
    )
    assert ours.value == pytest.approx(stats.spearmanr(found, truth).statistic)
    assert ours[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.02)


def test_accuracy_counts_covered_items_and_its_change_is_paired():
    covered, ones = np.arange(5000) < 4000, np.ones(5000)
    ours, theirs = (Outcomes(covered, np.arange(5000) < right, ones) for right in (2000, 2040))
    score = statistics.score("", "", statistics.ratio, [ours, theirs])
    margin, paired_margin = 1.96 * (0.25 / 4000) ** 0.5, 1.96 * (0.01 * 0.99 / 4000) ** 0.5
    assert (score.coverage, score.original.value) == (0.8, 0.51)
    assert score.model == pytest.approx((0.5, 0.5 - margin, 0.5 + margin), abs=0.002)
    assert score.change == pytest.approx((-0.01, -0.01 - paired_margin, -0.01 + paired_margin), abs=0.0006)


@pytest.mark.parametrize("metric", [statistics.spearman, statistics.gini, statistics.ratio])
def test_no_covered_item_gives_no_score(metric):
    score = statistics.score("", "", metric, [Outcomes(np.zeros(3, bool), np.arange(3), np.array([0, 1, 1]))])
    assert (score.coverage, score.model) == (0, None)
