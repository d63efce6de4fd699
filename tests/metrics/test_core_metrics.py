"""The core's metrics outside a search, against scikit-learn."""

import numpy as np
import pytest
from sifs_rs import _core
from sifs_rs._model.metrics import compute_metric
from sklearn import metrics


@pytest.mark.parametrize("is_weighted", [False, True])
def test_row_metrics_match_sklearn(is_weighted):
    rng = np.random.default_rng(0)
    y, scores = rng.normal(size=(101, 2)).round(1).T
    weights = rng.integers(3, size=101) if is_weighted else None
    for name, sign, function, targets in [
        ("r2", 1, metrics.r2_score, y),
        ("neg_root_mean_squared_error", -1, metrics.root_mean_squared_error, y),
        ("roc_auc", 1, metrics.roc_auc_score, np.where(y > 0, 1, -1)),
    ]:
        expected = sign * function(targets, scores, sample_weight=weights)
        assert compute_metric(name, targets, scores, weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("n_rows", [1, 7])
def test_r_squared_of_a_constant_target_is_one_or_zero(n_rows):
    y = np.full(n_rows, 0.1)
    assert (compute_metric("r2", y, y), compute_metric("r2", y, y + 1)) == (1, 0)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_label_metrics_match_sklearn(average):
    actual, predicted = np.random.default_rng(0).random((2, 40, 5)) < [0, 0.1, 0.3, 0.5, 0.9]
    counts = np.sum([actual & predicted, predicted, actual], axis=1).T.tolist()
    expected = metrics.f1_score(actual, predicted, average=average, zero_division=0)
    assert _core.compute_label_metric(f"f1_{average}", counts) == pytest.approx(expected)
