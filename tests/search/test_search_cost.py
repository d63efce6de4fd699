"""What a search of many classes saves: folds on large data, and iterations of its refit."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV
from sklearn.metrics import log_loss

from helpers.cv_results import get_split_scores
from helpers.logs import parse_log_values

SOFTMAX = {"loss": "logistic", "multi_class": "joint"}
POINT = {"alphas": [0.01], "betas": [0]}


def make_clusters(row_count, feature_count, class_count):
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    centers = rng.standard_normal((class_count, feature_count)) * 2 / np.sqrt(feature_count)
    return centers[y] + rng.standard_normal((row_count, feature_count)), y


def count_splits(search):
    return sum(name.startswith("split") for name in search.cv_results_)


@pytest.mark.parametrize(
    ("row_count", "options", "expected"),
    [
        (9000, SOFTMAX, 1),
        (3000, SOFTMAX, 3),
        (1500, SOFTMAX, 5),
        (9000, {"multi_class": "ovr"}, 1),
        (3000, {"multi_class": "ovr"}, 5),
        (9000, SOFTMAX | {"cv": 5}, 5),
        (9000, SOFTMAX | {"selection": "1se"}, 5),
        (9000, SOFTMAX | {"scoring": "f1_macro"}, 5),
        (9000, {"multi_class": "ovr", "calibrate": True}, 5),
    ],
)
def test_default_fold_count_falls_with_row_count(row_count, options, expected):
    search = SparseSVCCV(**POINT, **options).fit(*make_clusters(row_count, 5, 10))
    assert count_splits(search) == expected
    assert search.best_score_ == pytest.approx(get_split_scores(search).mean())


def test_uneven_weights_keep_all_folds():
    X, y = make_clusters(9000, 5, 10)
    weights = np.where(np.arange(len(y)) < 500, 100, 1)
    assert count_splits(SparseSVCCV(**POINT, **SOFTMAX).fit(X, y, weights)) == 5


def test_single_split_selects_as_well_as_five_folds():
    X, y = make_clusters(20_000, 60, 10)
    searches = (SparseSVCCV(cv=cv, **SOFTMAX).fit(X[:9000], y[:9000]) for cv in ("auto", 5))
    actual, expected = (log_loss(y[9000:], search.predict_proba(X[9000:])) for search in searches)
    assert actual < 1.005 * expected


@pytest.mark.parametrize("beta", [0, 0.003])
def test_refit_starts_warm_and_reaches_the_same_objective(beta):
    X, y = make_clusters(3000, 60, 10)
    search = SparseSVCCV(alphas=[1e-3], betas=[beta], **SOFTMAX).fit(X, y)
    cold = SparseSVC(1e-3, beta, **SOFTMAX).fit(X, y)

    def compute_objective(model):
        penalty = 1e-3 / 2 * np.sum(model.coef_**2) + beta * abs(model.coef_).sum()
        return log_loss(y, model.predict_proba(X)) + penalty

    assert search.n_iter_ < cold.n_iter_
    assert search.dual_gap_ <= search.tol
    assert compute_objective(search) == pytest.approx(compute_objective(cold), abs=search.tol)


def test_folds_of_few_rows_and_many_classes_are_inexact(capsys):
    SparseSVCCV(verbose=1, **SOFTMAX).fit(*make_clusters(500, 105, 19))
    assert np.median(parse_log_values(capsys.readouterr().err, "model", "iterations")) <= 10


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_float64_softmax_is_independent_of_column_scale(scale):
    X, y = make_clusters(3000, 60, 10)
    expected = SparseSVC(1e-3, 0, tol=1e-10, **SOFTMAX).fit(X, y)
    actual = SparseSVC(1e-3 * scale**2, 0, tol=1e-10, **SOFTMAX).fit(scale * X, y)
    np.testing.assert_allclose(scale * actual.coef_, expected.coef_, atol=1e-3)
