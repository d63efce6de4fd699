"""What "auto" resolves to, and the accuracy of the default models."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, make_scorer
from sklearn.model_selection import KFold, RepeatedStratifiedKFold, cross_val_score

from helpers.datasets import make_separable_classes

WINE = load_wine(return_X_y=True)


def make_rare_events(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 20))
    return X, 1 * (rng.random(row_count) < expit(-4 + 0.6 * X[:, :6].sum(axis=1)))


@pytest.mark.parametrize(
    ("options", "shape", "expected"),
    [
        ({}, {}, ("logistic", "joint")),
        ({}, {"class_count": 2}, ("smoothed_hinge", "ovr")),
        ({}, {"column_count": 201}, ("smoothed_hinge", "ovr")),
        ({"loss": "logistic"}, {"column_count": 201}, ("logistic", "joint")),
        ({"loss": "logistic"}, {"column_count": 201, "density": 0.02}, ("logistic", "ovr")),
        ({"loss": "logistic", "Cs": [1]}, {}, ("logistic", "ovr")),
        ({"beta_ratios": [0.1]}, {}, ("logistic", "joint")),
        ({"betas": [0]}, {}, ("logistic", "joint")),
        ({"betas": [0.01]}, {}, ("smoothed_hinge", "ovr")),
        ({"multi_class": "joint"}, {}, ("smoothed_hinge", "joint")),
        ({"gamma": 0.3}, {}, ("smoothed_hinge", "ovr")),
        ({"screening": "sifs"}, {}, ("smoothed_hinge", "ovr")),
        ({"solver": "dual_cd", "loss": "logistic"}, {}, ("logistic", "ovr")),
    ],
)
def test_auto_loss_and_multi_class(options, shape, expected):
    search = SparseSVCCV(**options).fit(*make_separable_classes(**shape))
    resolved = search.best_estimator_
    assert (resolved.loss, resolved.multi_class) == expected
    assert hasattr(search, "predict_proba") == (options.get("loss") == "logistic")


@pytest.mark.parametrize("estimator_type", [SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("column_count", "scale", "expected"),
    [(6, 3, False), (6, 30, True), (6, 1e-9, False), (150, 30, False), (150, 300, True)],
)
def test_standardize_follows_the_ratio_of_scales(
    estimator_type, storage, column_count, scale, expected
):
    X, y = make_separable_classes(column_count=column_count, class_count=2)
    X[:, -1] *= scale
    assert estimator_type().fit(storage(X), y).standardize_ == expected
    assert not estimator_type(l1_ratio=0).fit(storage(X), y).standardize_


@pytest.mark.parametrize(
    "search",
    [
        SparseSVCCV(),
        SparseSVCCV(max_features=4),
        SparseSVCCV(calibrate=True),
        SparseSVCCV(loss="logistic", class_weight="balanced"),
        SparseSVRCV(),
        SparseSVRCV(max_features=3, epsilon=0.1),
    ],
    ids=str,
)
def test_clone_of_best_estimator_refits_the_same_model(search):
    refitted = clone(search.fit(*WINE).best_estimator_).fit(*WINE)
    np.testing.assert_allclose(refitted.coef_, search.coef_, atol=1e-6)
    np.testing.assert_allclose(refitted.intercept_, search.intercept_, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"loss": "logistic"}, {"calibrate": True}])
def test_clone_keeps_the_tuned_threshold_and_the_probabilities(options):
    X, y = make_rare_events(1500)
    search = SparseSVCCV(scoring="f1", tune_threshold=True, **options).fit(X, y)
    refitted = clone(clone(search.best_estimator_).fit(X, y)).fit(X, y)
    np.testing.assert_allclose(refitted.decision_function(X), search.decision_function(X))
    assert hasattr(refitted, "predict_proba") == bool(options)
    if options:
        np.testing.assert_allclose(refitted.predict_proba(X), search.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("estimator_type", [SparseSVC, SparseSVR])
def test_default_single_fit_depends_on_neither_order_nor_multiplicity(estimator_type):
    X, y = make_separable_classes(40, 10, 2)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, len(y))
    order = rng.permutation(weights.sum())
    repeated = estimator_type().fit(X.repeat(weights, axis=0)[order], y.repeat(weights)[order])
    np.testing.assert_allclose(estimator_type().fit(X, y, weights).coef_, repeated.coef_, atol=1e-6)


@pytest.mark.parametrize("estimator_type", [SparseSVC, SparseSVCCV])
def test_ordered_classes_are_separated(estimator_type):
    X = np.random.default_rng(0).uniform(size=(1200, 3))
    y = (6 * X[:, 0]).astype(int)
    assert estimator_type().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


@pytest.mark.parametrize("estimator_type", [SparseSVR, SparseSVRCV])
def test_default_regressor_is_unbiased_on_skewed_targets(estimator_type):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = (rng.random(3000) < 0.1 * np.exp(0.7 * X[:, 0])) * rng.lognormal(7, 1, 3000)
    assert estimator_type().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=1e-6)


def test_default_scores_match_scikit_learn():
    X, y = make_rare_events(900)
    point = {"alphas": [0.01], "betas": [0], "cv": KFold(3), "cv_tol": 1e-10}
    for options, scoring in [
        ({"loss": "logistic"}, "neg_log_loss"),
        ({"class_weight": {0: 1, 1: 1}, "loss": "logistic"}, "neg_log_loss"),
    ]:
        search = SparseSVCCV(**point, **options).fit(X, y)
        expected = cross_val_score(search.best_estimator_, X, y, cv=KFold(3), scoring=scoring)
        assert search.best_score_ == pytest.approx(expected.mean(), abs=1e-5)
    # On all the rows, balanced class weights make the accuracy the balanced accuracy.
    rows = np.arange(len(y))
    search = SparseSVCCV(class_weight="balanced", **point | {"cv": [(rows, rows)]}).fit(X, y)
    assert search.best_score_ == pytest.approx(balanced_accuracy_score(y, search.predict(X)))


def test_regression_ranks_by_squared_error_and_reports_r_squared():
    X, y = load_diabetes(return_X_y=True)
    grid = {"alpha_ratios": np.geomspace(0.3, 1e-4, 12), "betas": [0], "cv_tol": 1e-10}
    default, by_error, by_r2 = (
        SparseSVRCV(scoring=scoring, **grid).fit(X, y).cv_results_
        for scoring in (None, "neg_mean_squared_error", "r2")
    )
    np.testing.assert_array_equal(default["rank_test_score"], by_error["rank_test_score"])
    np.testing.assert_allclose(default["mean_test_score"], by_r2["mean_test_score"])


def test_custom_scorer_compares_points_at_tuned_thresholds():
    X, y = make_rare_events(12_000)
    named, custom = (
        SparseSVCCV(scoring=scoring, tune_threshold=True).fit(X[:2000], y[:2000])
        for scoring in ("f1", make_scorer(f1_score))
    )
    assert custom.best_score_ == pytest.approx(named.best_score_, abs=0.06)
    expected, actual = (f1_score(y[2000:], model.predict(X[2000:])) for model in (named, custom))
    assert actual > 0.85 * expected


@pytest.mark.parametrize("scoring", ["f1_macro", "f1_weighted"])
def test_rare_label_without_signal_is_not_flagged_in_most_rows(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 10))
    Y = 1 * np.column_stack([X[:, :3] > 1, rng.random((800, 12)) < 0.02])
    search = SparseSVCCV(scoring=scoring, tune_threshold=True).fit(X, Y)
    assert search.predict(X).mean(axis=0).max() < 0.5


@pytest.mark.parametrize("seed", range(4))
def test_one_row_for_each_class_is_as_accurate_as_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(305) % 5
    X = rng.normal(size=(5, 300))[y] + 2 * rng.normal(size=(305, 300))
    with pytest.warns(UserWarning, match="too few samples"):
        search = SparseSVCCV().fit(X[:5], y[:5])
    assert np.isnan(search.best_score_)
    expected = LogisticRegression().fit(X[:5], y[:5]).score(X[5:], y[5:])
    for model in search, SparseSVC().fit(X[:5], y[:5]):
        assert model.score(X[5:], y[5:]) > expected - 0.03


def test_best_score_is_nan_if_weights_leave_one_class():
    X, y = make_separable_classes()
    with pytest.warns(UserWarning, match="only one class"):
        assert np.isnan(SparseSVCCV().fit(X, y, y == 1).best_score_)


def test_unscaled_column_does_not_reduce_default_accuracy():
    X, y = make_separable_classes(400, 30, 8)
    incomes = np.random.default_rng(1).lognormal(10, 1, len(y))
    expected = SparseSVC().fit(X, y).score(X, y)
    assert SparseSVC().fit(np.c_[X, incomes], y).score(np.c_[X, incomes], y) > expected - 0.03


def test_search_with_many_folds_does_not_depend_on_threads():
    options = {
        "cv": RepeatedStratifiedKFold(n_repeats=7, random_state=0),
        "penalty_factor": [0] * 6,
    }
    serial, parallel = (
        SparseSVCCV(n_jobs=n_jobs, **options)
        .fit(*make_separable_classes(60, class_count=2))
        .cv_results_
        for n_jobs in (1, 4)
    )
    np.testing.assert_equal(serial, parallel)


@pytest.mark.parametrize("row_count", [2, 3, 30])
def test_class_of_one_row_is_fitted(row_count):
    X, y = np.eye(row_count), np.arange(row_count) == 0
    assert SparseSVC().fit(X, y).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("row_count", range(100, 1300, 200))
def test_density_at_the_threshold_does_not_depend_on_storage(row_count):
    """A quarter of the rows is the density from which a column's scale is compared."""
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, 3))
    X[:, 0] *= 1e-3 * (rng.permutation(row_count) < row_count // 4)
    X[:, 2] *= rng.permutation(row_count) < row_count // 10
    for storage in (np.asarray, sp.csr_array, sp.csc_array):
        assert SparseSVRCV().fit(storage(X), X[:, 1]).standardize_
