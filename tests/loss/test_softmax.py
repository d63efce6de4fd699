"""The multinomial logistic loss."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sifs_rs import SparseSVC, SparseSVCCV, StabilitySelector, svm_path
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

from helpers.datasets import make_multiclass, make_topic_text
from helpers.model_files import save_and_load
from helpers.smooth_oracle import SmoothCase, make_option_variants

SOFTMAX = {"loss": "logistic", "multi_class": "joint"}
VARIANTS = make_option_variants(80, 12)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("alpha", "beta"), [(0.03, 0), (0.01, 0.02), (0, 0.015)])
def test_models_match_cvxpy(variant, storage, alpha, beta):
    case = SmoothCase(*make_multiclass(0, density=0.6), **SOFTMAX, **VARIANTS[variant])
    grid = {"alphas": [alpha], "betas": [beta], "tol": 1e-9, "keep_dual": True}
    path = svm_path(storage(case.X), case.y, **grid, **case.options)
    case.assert_valid_gaps(path)
    assert path.objectives[0, 0] == pytest.approx(case.solve(alpha, beta)[0], abs=1e-6)
    assert abs(path.intercepts.sum()) < 1e-12


def make_datasets():
    X, y = make_multiclass(1, 600, 40, 7)
    wide, wide_y = make_multiclass(2, 40, 900, 3)
    return {
        "single precision": (X.astype(np.float32), y),
        "far from 0": (X + 1e4, y),
        "wide": (wide.astype(np.float32), wide_y),
        "text": make_topic_text(0),
    }


@pytest.mark.parametrize("data_name", make_datasets())
def test_path_has_valid_gaps(data_name):
    X, y = make_datasets()[data_name]
    grid = {"beta_ratios": [1, 0.3, 0.02, 0], "alpha_ratios": [0.1, 1e-2, 1e-4]}
    path = svm_path(X, y, keep_dual=True, **grid, **SOFTMAX)
    dense = X.toarray() if sp.issparse(X) else X.astype(float)
    SmoothCase(dense, y, **SOFTMAX).assert_valid_gaps(path)
    assert not path.n_nonzero[0].any()
    assert path.n_nonzero[1].all()
    assert np.all((path.scaling_ratios >= 0) & (path.scaling_ratios <= 1))


@pytest.mark.parametrize("data_name", ["single precision", "wide", "text"])
def test_model_matches_logistic_regression(data_name):
    X, y = make_datasets()[data_name]
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = SparseSVC(C=2, tol=1e-11, **SOFTMAX).fit(X, y, weights)
    reference = LogisticRegression(alpha=0.5, tol=1e-11, max_iter=5000).fit(
        X.astype(float), y, weights
    )
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), softmax(model.decision_function(X), axis=1))


def test_screening_does_not_change_objective():
    X, y = make_topic_text(1, 400, 1500, 4)
    grid = {"beta_ratios": [0.5, 0.2], "alpha_ratios": [0.1, 0.01], "tol": 1e-11, **SOFTMAX}
    screened, unscreened = (svm_path(X, y, screening=mode, **grid) for mode in ("auto", "none"))
    assert screened.n_screened_features.min() > 0.7 * 4 * 1500
    assert not unscreened.n_screened_features.any()
    np.testing.assert_allclose(screened.objectives, unscreened.objectives, atol=1e-10)


def test_standardize_equals_scaling_columns():
    X, y = make_multiclass(0)
    X *= np.geomspace(1e-3, 1e3, 12)
    options = {"alpha": 0.01, "beta": 0.01, "tol": 1e-12, **SOFTMAX}
    model = SparseSVC(standardize=True, **options).fit(X, y)
    baseline = SparseSVC(**options).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), baseline.coef_, atol=1e-5)


def test_two_classes_equal_binary_problem():
    X, y = make_multiclass(0, n_classes=2)
    joint, baseline = (
        SparseSVC(loss="logistic", multi_class=m).fit(X, y) for m in ("joint", "ovr")
    )
    np.testing.assert_array_equal(joint.predict_proba(X), baseline.predict_proba(X))


@pytest.mark.parametrize(("alpha", "beta"), [(1e-12, 0), (0, 1e-8), (1e-3, 1e-3)])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_separable_classes_converge(alpha, beta, scale):
    y = np.arange(90) % 5
    X = scale * (np.eye(5)[y] + 0.05 * np.random.default_rng(0).standard_normal((90, 5)))
    model = SparseSVC(alpha, beta, **SOFTMAX).fit(X, y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < 400
    assert np.isfinite(model.predict_log_proba(1e3 * X)).all()


@pytest.mark.filterwarnings("ignore:.*least populated|.*fewer than")
@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc_ovr_weighted", "f1_macro"])
def test_search_handles_class_missing_from_fold(scoring):
    X, y = make_multiclass(0, 200)
    y[17] = 9
    cv = KFold(3) if scoring != "roc_auc_ovr_weighted" else [(np.arange(30, 200), np.arange(200))]
    search = SparseSVCCV(scoring=scoring, cv=cv, **SOFTMAX).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.predict_proba(X).shape == (200, 5)
    assert search.score(X, y) > 0.7


@pytest.mark.parametrize("beta", [0, 1e-4])
def test_thousand_classes_converge(beta):
    rng = np.random.default_rng(0)
    y = np.arange(2500) % 1000
    X = (rng.standard_normal((1000, 16))[y] + 0.3 * rng.standard_normal((2500, 16))).astype("f4")
    model = SparseSVC(1e-3, beta, **SOFTMAX).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.n_iter_ < 300


@pytest.mark.parametrize("data_name", ["single precision", "text"])
def test_best_score_matches_exact_folds(data_name):
    X, y = make_datasets()[data_name]
    options = {"scoring": "neg_log_loss", "cv": KFold(4)}
    search = SparseSVCCV(**options, **SOFTMAX).fit(X, y)
    exact = cross_val_score(SparseSVC(**search.best_params_, **SOFTMAX), X, y, **options)
    assert search.best_score_ == pytest.approx(exact.mean(), rel=0.02)
    references = (LogisticRegression(alpha=1 / C, max_iter=2000) for C in (0.1, 1, 10, 100))
    ridge = (cross_val_score(reference, X, y, **options) for reference in references)
    assert search.best_score_ > 1.02 * max(scores.mean() for scores in ridge)


def test_search_beats_ridge_on_sparse_signal():
    X, y = make_multiclass(3, 1300, 300, noise=0.3)
    search = SparseSVCCV(scoring="neg_log_loss", **SOFTMAX).fit(X[:300], y[:300])
    ridge = SparseSVCCV(scoring="neg_log_loss", betas=[0], **SOFTMAX).fit(X[:300], y[:300])
    sparse_loss, ridge_loss = (log_loss(y[300:], m.predict_proba(X[300:])) for m in (search, ridge))
    assert sparse_loss < 0.6 * ridge_loss


@pytest.mark.parametrize("data_name", make_datasets())
def test_search_is_independent_of_thread_count(data_name):
    X, y = make_datasets()[data_name]
    serial, parallel = (SparseSVCCV(n_jobs=count, **SOFTMAX).fit(X, y) for count in (1, 3))
    np.testing.assert_array_equal(serial.coef_, parallel.coef_)
    np.testing.assert_array_equal(*(m.cv_results_["mean_test_score"] for m in (serial, parallel)))


def test_stability_selection():
    X, y = make_multiclass(0, 400, 60, noise=0.3)
    selector = StabilitySelector(5, 20, estimator=SparseSVC(**SOFTMAX)).fit(X, y)
    assert {0, 1, 2} <= set(selector.get_support(indices=True)) <= {0, 1, 2, 3}


def test_stored_models_keep_their_probabilities():
    X, y = make_multiclass(0)
    model = SparseSVC(**SOFTMAX).fit(X, y)
    for copy in (save_and_load(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(("name", "value"), [("screening", "sifs"), ("solver", "dual_cd")])
def test_sifs_and_dual_cd_raise(name, value):
    with pytest.raises(ValueError, match="not supported with the multinomial loss"):
        SparseSVC(**SOFTMAX, **{name: value}).fit(*make_multiclass(0))
