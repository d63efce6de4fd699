"""Tuning the decision threshold with `tune_threshold=True`."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVCCV
from sklearn.base import clone
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    fbeta_score,
    make_scorer,
    matthews_corrcoef,
)
from sklearn.model_selection import KFold

from helpers.model_files import save_and_load

POINT = {"alphas": [0.01], "betas": [0.001], "cv": KFold(3), "cv_tol": 1e-10}


def make_rare_events(n=900, n_labels=1):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 10))
    y = 1 * (X[:, :n_labels] + rng.standard_normal((n, n_labels)) > np.linspace(1.8, 1.2, n_labels))
    return X, y[:, 0] if n_labels == 1 else y


def compute_held_out_scores(search, X, y, weights=None):
    single = SparseSVC(**search.best_estimator_.get_params())
    fold_scores = [
        single.fit(
            X[train], y[train], None if weights is None else weights[train]
        )._compute_decision(X[test])
        for train, test in search.cv.split(X)
    ]
    return np.concatenate(fold_scores)


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize(
    ("scoring", "metric", "tolerance"),
    [
        (None, accuracy_score, 0),
        ("f1", f1_score, 0),
        ("balanced_accuracy", balanced_accuracy_score, 0),
        ("f1_macro", lambda *a, **k: f1_score(*a, average="macro", **k), 0),
        ("matthews_corrcoef", matthews_corrcoef, 0.02),
        (make_scorer(fbeta_score, beta=2), lambda *a, **k: fbeta_score(*a, beta=2, **k), 0.02),
    ],
)
def test_threshold_is_optimal_on_held_out_scores(scoring, metric, tolerance):
    X, y = make_rare_events(300)
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    search = SparseSVCCV(scoring=scoring, tune_threshold=True, **POINT).fit(X, y, weights)
    scores = compute_held_out_scores(search, X, y, weights)
    thresholds = [scores.max(), *(scores[y == 1] - 1e-9)]
    best = max(
        metric(y, 1 * (scores > threshold), sample_weight=weights) for threshold in thresholds
    )
    actual = metric(y, 1 * (scores > search.threshold_), sample_weight=weights)
    assert actual >= best - tolerance - 1e-12


@pytest.mark.parametrize("scoring", [None, "f1_macro", "jaccard_micro"])
def test_each_label_gets_own_threshold(scoring):
    X, y = make_rare_events(3000, 4)
    y[:, 3] = 0
    tuned = SparseSVCCV(scoring=scoring, tune_threshold=True).fit(X[:1500], y[:1500])
    untuned = tuned.decision_function(X[1500:]) + tuned.threshold_ > 0
    tuned_score = f1_score(y[1500:, :3], tuned.predict(X[1500:])[:, :3], average="macro")
    assert tuned_score > f1_score(y[1500:, :3], untuned[:, :3], average="macro") + 0.05
    assert scoring == "jaccard_micro" or tuned.threshold_[3] == 0


@pytest.mark.parametrize("options", [{"loss": "logistic"}, {"calibrate": True}])
@pytest.mark.parametrize("n_labels", [1, 3])
def test_tuning_changes_only_intercept(options, n_labels):
    X, y = make_rare_events(n_labels=n_labels)
    baseline = (
        SparseSVCCV(scoring="f1" if n_labels == 1 else "f1_macro", **POINT, **options)
        .set_params(cv=3)
        .fit(X, y)
    )
    tuned = clone(baseline).set_params(tune_threshold=True).fit(X, y)
    untuned = clone(baseline).set_params(calibrate=False).fit(X, y)
    assert (tuned.threshold_ < 0).all()
    for model in (tuned, tuned.best_estimator_, save_and_load(tuned)):
        np.testing.assert_array_equal(model.coef_, baseline.coef_)
        np.testing.assert_allclose(model.intercept_ + model.threshold_, untuned.intercept_)
        np.testing.assert_allclose(model.predict_proba(X), baseline.predict_proba(X))
        np.testing.assert_array_equal(model.predict(X), tuned.decision_function(X) > 0)
    assert not hasattr(tuned.set_params(tune_threshold=False).fit(X, y), "threshold_")


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "neg_log_loss"])
@pytest.mark.parametrize("n_labels", [1, 3])
def test_threshold_independent_scorer_raises(scoring, n_labels):
    search = SparseSVCCV(loss="logistic", scoring=scoring, tune_threshold=True)
    with pytest.raises(ValueError, match="does not depend on the threshold"):
        search.fit(*make_rare_events(n_labels=n_labels))


def test_multiclass_target_or_plain_callable_raises():
    X, y = make_rare_events()
    with pytest.raises(ValueError, match="binary or multilabel"):
        SparseSVCCV(tune_threshold=True).fit(X, np.arange(len(y)) % 3)
    with pytest.raises(ValueError, match="make_scorer"):
        SparseSVCCV(tune_threshold=True, scoring=lambda *_: 0.0).fit(X, y)


def test_each_fold_uses_threshold_tuned_on_other_folds():
    X, y = make_rare_events(300)
    search = SparseSVCCV(scoring="f1", tune_threshold=True, **POINT).fit(X, y)
    scores = compute_held_out_scores(search, X, y)
    for k, (others, test) in enumerate(search.cv.split(X)):
        thresholds = np.sort(scores) - 1e-9
        other_fold_scores = np.array(
            [f1_score(y[others], scores[others] > threshold) for threshold in thresholds]
        )
        possible = [
            f1_score(y[test], scores[test] > c)
            for c in thresholds[other_fold_scores == other_fold_scores.max()]
        ]
        assert np.isclose(search.cv_results_[f"split{k}_test_score"][0], possible).any()


def test_noise_targets_warn():
    X, y = make_rare_events()
    with pytest.warns(UserWarning, match="no better than a constant"):
        SparseSVCCV(scoring="f1", tune_threshold=True).fit(X[::-1], y)
