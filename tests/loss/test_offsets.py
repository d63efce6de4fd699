"""Per-sample offsets in fitting, prediction and cross-validation."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVRCV, svm_path
from sklearn.metrics import make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import KFold

from helpers.datasets import SMOOTH_CASE_LOSSES, make_multiclass, make_offset_data
from helpers.smooth_oracle import SmoothCase, assert_matches_cvxpy, make_option_variants

VARIANTS = make_option_variants(80, 12)


@pytest.mark.parametrize("loss", SMOOTH_CASE_LOSSES)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("alpha", "beta"), [(0.01, 0.03), (0, 0.02)])
def test_models_with_offsets_match_cvxpy(loss, variant, alpha, beta):
    X, y, offset = make_offset_data(loss)
    assert_matches_cvxpy(
        SmoothCase(X, y, loss, offset=offset, **VARIANTS[variant]), alpha, beta, sp.csr_array
    )
    lower = np.where(np.isin(range(12), [1, 11]), -np.inf, 0)
    assert_matches_cvxpy(
        SmoothCase(X, y, loss, offset=offset, bounds=(lower, None), **VARIANTS[variant]),
        alpha,
        beta,
    )


def test_invalid_offsets_raise():
    X, y, offset = make_offset_data("logistic")
    for invalid, message in (
        (offset[1:], r"offset has shape \(79,\)"),
        (np.where(np.arange(80) == 5, np.inf, 0), r"offset\[5\] is inf"),
        (["a"] * 80, "offset must be an array of real numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            SparseSVC().fit(X, y, offset=invalid)
        with pytest.raises(ValueError, match=message):
            SparseSVC().fit(X, y).predict(X, offset=invalid)
    with pytest.raises(ValueError, match="not for multiclass"):
        SparseSVC().fit(*make_multiclass(0), offset=offset)
    with pytest.raises(ValueError, match="offset needs a smooth loss"):
        SparseSVC(loss="hinge").fit(X, y, offset=offset)


def test_predictions_include_offset():
    X, y, offset = make_offset_data("logistic")
    model = SparseSVC(0.01, 0.01, loss="logistic").fit(X, y, offset=offset)
    scores = X @ model.coef_[0] + model.intercept_ + offset
    np.testing.assert_allclose(model.decision_function(X, offset=offset), scores)
    np.testing.assert_allclose(model.decision_function(X, offset=0), scores - offset)
    np.testing.assert_allclose(
        model.predict_proba(X, offset=offset)[:, 1], 1 / (1 + np.exp(-scores))
    )
    np.testing.assert_array_equal(model.predict(X, offset=offset), scores > 0)
    np.testing.assert_array_equal(model.support_, np.flatnonzero((2 * y - 1) * scores < 1))
    path = svm_path(X, y, alphas=[0.01], betas=[0.01], loss="logistic", offset=offset)
    np.testing.assert_allclose(path.decision_function(X, offset=offset).ravel(), scores, atol=1e-2)


@pytest.mark.parametrize("loss", ["logistic", "squared_error"])
@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_folds_use_offsets_of_their_rows(loss, is_named, bounds):
    X, y, offset = make_offset_data(loss, 600, 30)
    is_regression = loss == "squared_error"
    metric, name = (r2_score, "r2") if is_regression else (roc_auc_score, "roc_auc")
    method = "predict" if is_regression else "decision_function"
    scoring = name if is_named else make_scorer(metric, response_method=method)
    search_type = SparseSVRCV if is_regression else SparseSVCCV
    search = search_type(loss=loss, scoring=scoring, cv=KFold(3), bounds=bounds).fit(
        X, y, offset=offset
    )
    scores = []
    for train, test in KFold(3).split(X):
        model = search.best_estimator_.fit(X[train], y[train], offset=offset[train])
        scores.append(metric(y[test], getattr(model, method)(X[test], offset=offset[test])))
    assert search.best_score_ == pytest.approx(np.mean(scores), abs=2e-3)
    assert search.best_score_ > metric(y, getattr(search, method)(X, offset=0)) + 0.02


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize("estimator_type", [SparseSVC, SparseSVCCV])
@pytest.mark.parametrize("seed", range(3))
def test_relax_fits_rare_events_with_offset(estimator_type, seed):
    rng = np.random.default_rng(seed)
    features, offset = rng.normal(size=(500, 5)), rng.normal(-3, 0.7, 500)
    y = 0.7 * features[:, 1] + offset + rng.logistic(size=500) > 0
    assert estimator_type(loss="logistic", relax=True).fit(features, y, offset=offset).alpha_ > 0
