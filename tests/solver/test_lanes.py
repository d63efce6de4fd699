"""Folds solved in SIMD lanes, against exact fits of each fold."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold

from helpers.cv_results import get_split_scores, to_param_grid
from helpers.datasets import make_lane_data, make_multilabel_text, make_sparse_text
from helpers.loss_oracle import LossCase, make_loss_case

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")

GRID = {"beta_ratios": [0.4, 0.03, 0], "alpha_ratios": [0.05, 0.004]}


def fit_in_lanes(search, capsys, *arguments):
    """Fit `search`, and assert that SIMD lanes solved most of the models."""
    search.set_params(verbose=1).fit(*arguments)
    log = capsys.readouterr().err
    points_in_lanes = log.count("solver=lanes") / min(
        sum(key.startswith("split") for key in search.cv_results_), 8
    )
    assert log.count("solver=scalar") <= (points_in_lanes + 4) / 3
    return search


@pytest.mark.filterwarnings("ignore:The model is no better")
@pytest.mark.parametrize("data_name", ["text", "wide sparse", "tall", "wide"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "squared_hinge", "fit_intercept": False},
        {"standardize": True, "class_weight": {1: 2.5}},
        {"gamma": 0.2, "penalty_factor": [0, 3, 0.5, 1]},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_fold_is_within_cv_tol_of_its_optimum(data_name, options, capsys):
    """NumPy computes each objective from the fold model passed to the scorer."""
    X, y = make_lane_data(data_name)
    factors = np.resize(options.get("penalty_factor", 1.0), X.shape[1])
    options, weights = options | {"penalty_factor": factors}, np.resize([1.0, 0, 2, 0.5], len(y))
    cv, fold_models = list(KFold(3).split(X)), []

    def compute_score(model, X_test, y_test, sample_weight):
        fold_models.append(model)
        return len(fold_models) - 1

    search = SparseSVCCV(cv=cv, scoring=compute_score, cv_tol=1e-3, **GRID, **options)
    search.set_params(verbose=1).fit(X, y, weights)
    assert capsys.readouterr().err.count("solver=lanes") >= 3 * 3
    for point, model_indices in zip(
        search.cv_results_["params"], get_split_scores(search), strict=True
    ):
        for (train, _), index in zip(cv, model_indices, strict=True):
            X_train, s = sp.csr_array(X[train]), weights[train]
            exact = SparseSVC(**point, **options).fit(X[train], y[train], s)
            s = s * np.where(y[train] > 0, options.get("class_weight", {1: 1})[1], 1)
            s, scale = s / s.sum(), 1.0
            if exact.standardize:
                scale = np.sqrt(np.maximum(s @ X_train.power(2) - (s @ X_train) ** 2, 0))

            def compute_objective(
                model, X_train=X_train, s=s, scale=scale, point=point, train=train
            ):
                t = np.maximum(1 - y[train] * (X_train @ model.coef_[0] + model.intercept_), 0)
                gamma, w = options.get("gamma", 0.5), scale * model.coef_[0]
                clipped = t if "loss" in options else np.minimum(t, gamma)
                penalty = point["alpha"] / 2 * w @ w + point["beta"] * factors @ abs(w)
                return s @ (clipped * (t - clipped / 2)) / gamma + penalty

            assert (
                -1e-6
                <= compute_objective(fold_models[int(index)]) - compute_objective(exact)
                <= 1e-3
            )


@pytest.mark.parametrize("data_name", ["text", "tall"])
def test_scores_match_grid_search_when_cv_tol_equals_tol(data_name, capsys):
    (X, y), cv = make_lane_data(data_name), KFold(3)
    exact = SparseSVCCV(cv=cv, tol=1e-12, cv_tol=1e-12, **GRID).fit(X, y)
    points = to_param_grid(exact)
    reference = GridSearchCV(SparseSVC(tol=1e-12), points, cv=cv).fit(X, y)
    np.testing.assert_allclose(get_split_scores(exact), get_split_scores(reference), atol=1e-12)

    auto = fit_in_lanes(SparseSVCCV(cv=cv, **GRID), capsys, X, y)
    for column, tolerance in (
        ("mean_test_score", {"atol": 0.01}),
        ("mean_n_features", {"rtol": 0.2}),
    ):
        np.testing.assert_allclose(auto.cv_results_[column], exact.cv_results_[column], **tolerance)
    assert auto.dual_gap_ <= 1e-6
    np.testing.assert_allclose(clone(auto.best_estimator_).fit(X, y).coef_, auto.coef_, atol=1e-12)


def test_small_tol_reduces_auto_cv_tol(capsys):
    SparseSVCCV(tol=1e-10, verbose=1, **GRID).fit(*make_lane_data("text"))
    assert max(map(float, re.findall(r"gap=(\S+)", capsys.readouterr().err))) <= 1e-7


@pytest.mark.parametrize("cv_tol", [0, -1, np.nan, np.inf, "loose"])
def test_invalid_cv_tol_raises(cv_tol):
    with pytest.raises((ValueError, TypeError), match="cv_tol"):
        SparseSVCCV(cv_tol=cv_tol).fit(*make_lane_data("wide"))


@pytest.mark.parametrize("epsilon", [0, 500])
def test_regression_with_large_target_scale_matches_grid_search(epsilon, capsys):
    case = make_loss_case("huber", 0, n=5000, p=30)
    X, y, options = case.X, 1e5 + 1e3 * case.y, {"epsilon": epsilon, "gamma": 1e3}
    search = fit_in_lanes(SparseSVRCV(cv=5, **GRID, **options), capsys, X, y)
    points = to_param_grid(search)
    reference = GridSearchCV(SparseSVR(**options), points).fit(X, y)
    np.testing.assert_allclose(get_split_scores(search), get_split_scores(reference), atol=0.02)
    assert search.best_score_ == pytest.approx(reference.best_score_, abs=2e-3)


@pytest.mark.parametrize("n_repeats", [2, 7])
def test_multiclass_search_with_more_folds_than_lanes(n_repeats, capsys):
    X = make_lane_data("tall")[0][:3000]
    y, cv = X[:, 5:8].argmax(axis=1), RepeatedKFold(n_repeats=n_repeats, random_state=0)
    grid = {"cv": cv, "multi_class": "ovr", "beta_ratios": [0.3], "alpha_ratios": [0.01]}
    auto = fit_in_lanes(SparseSVCCV(**grid), capsys, X, y)
    exact = SparseSVCCV(cv_tol=1e-6, **grid).fit(X, y)
    assert get_split_scores(auto).shape == (1, 5 * n_repeats)
    np.testing.assert_allclose(get_split_scores(auto), get_split_scores(exact), atol=0.03)
    assert auto.cv_results_["mean_n_features"] == exact.cv_results_["mean_n_features"] == 3


def test_test_rows_do_not_leak_into_folds():
    X, _ = make_lane_data("wide sparse")
    with pytest.warns(UserWarning, match="no better than a constant"):
        search = SparseSVCCV().fit(X[:, :-3], np.random.default_rng(1).random(400) < 0.5)
    assert search.cv_results_["mean_test_score"].max() < 0.58


def test_target_outlier_does_not_loosen_cv_tol():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2500, 40))
    y = X[:, :8].sum(axis=1) + rng.standard_normal(2500) + 1e6 * (np.arange(2500) == 5)
    options = {
        "scoring": "neg_median_absolute_error",
        "loss": "smoothed_epsilon_insensitive",
        **GRID,
    }
    searches = (SparseSVRCV(cv_tol=cv_tol, **options).fit(X, y) for cv_tol in ("auto", 1e-6))
    np.testing.assert_allclose(*map(get_split_scores, searches), atol=0.01)


def test_scorer_can_pickle_clone_and_modify_model():
    def compute_score(model, X, y):
        score = model.score(X, y)
        assert pickle.loads(pickle.dumps(model)).score(X, y) == score
        assert clone(model).fit(X, y).coef_.shape == model.coef_.shape
        model.coef_[:] = 0
        assert len(set(model.predict(X))) == 1
        return score

    X, y = make_lane_data("tall")
    searches = (
        SparseSVCCV(scoring=scoring, cv=2, **GRID).fit(X, y) for scoring in (compute_score, None)
    )
    np.testing.assert_allclose(*map(get_split_scores, searches), atol=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.filterwarnings("ignore:Every coefficient is 0")
def test_logistic_and_hinge_use_lanes_for_folds_and_labels(loss, capsys):
    X, y = make_sparse_text(0, 3000, 3000, 40)
    search = SparseSVCCV(loss=loss, alphas=[1e-3, 1e-4], betas=[2e-4, 0], verbose=1)
    inexact = search.fit(X, y).cv_results_["mean_test_score"]
    assert capsys.readouterr().err.count("solver=lanes") == 4 * 5
    exact = search.set_params(cv_tol=1e-6).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(inexact, exact, atol=0.006)

    X, Y = make_multilabel_text()
    model = SparseSVC(2e-4, 1e-4, loss=loss).fit(X, Y)
    for k in (0, 5, 8):
        binary_model, case = (
            clone(model).set_params(tol=1e-9).fit(X, Y[:, k]),
            LossCase(X, 2.0 * Y[:, k] - 1, loss, 0),
        )
        objective, optimum = (
            case.compute_primal(m.coef_[[i]].T, m.intercept_[i], 2e-4, 1e-4)
            for m, i in ((model, k), (binary_model, 0))
        )
        assert -1e-9 <= objective - optimum <= model.dual_gap_ <= 1e-6
