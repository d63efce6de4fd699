"""Which solver is selected, and that no option moves a search to a slower one."""

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVRCV, svm_path

from helpers.datasets import make_multiclass, make_sparse_text, make_topic_text
from helpers.logs import count_passes
from helpers.loss_oracle import LossCase


def fit_and_read_log(model, X, y, capsys):
    model.set_params(verbose=1).fit(X, y)
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "n_classes", "solver"),
    [
        (SparseSVCCV(), 2, "solver=lanes"),
        (SparseSVC(), 6, "solver=lanes"),
        (SparseSVC(), 2, "solver=scalar (one problem cannot fill lanes)"),
        (SparseSVC(0, 1e-3), 6, "solver=scalar (lanes cannot certify alpha=0)"),
        (SparseSVCCV(cv_tol=1e-7), 2, "solver=scalar (cv_tol is too small for lanes)"),
        (SparseSVC(share_features=True), 6, "solver=owlqn (required by share_features)"),
        (SparseSVC(bounds=(0, None)), 2, "solver=owlqn (required by bounds)"),
    ],
)
def test_verbose_reports_solver_and_reason(model, n_classes, solver, capsys):
    assert solver in fit_and_read_log(model, *make_topic_text(0, n_classes=n_classes), capsys)


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize(
    "options",
    [
        {"alphas": [0]},
        {"unpenalized": [0, 5, 50]},
        # A relaxed fit would count passes over its 50 columns as passes over the matrix.
        {"max_features": 50, "relax": False},
        {"rare": 12},
    ],
)
def test_search_uses_lanes_with_option(options, capsys):
    X, y = make_sparse_text(0, 4000, 3000, 30)
    baseline = count_passes(fit_and_read_log(SparseSVCCV(), X, y, capsys))
    if "rare" in options:
        y, options = np.where(np.cumsum(y > 0) <= options["rare"], y, -1), {}
    log = fit_and_read_log(SparseSVCCV(**options), X, y, capsys)
    assert log.count("solver=lanes") / 5 > log.count("solver=scalar (lanes")
    assert count_passes(log) < 4 * baseline


@pytest.mark.parametrize("data_name", ["text", "tall", "wide"])
@pytest.mark.parametrize("loss", ["smoothed_hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_joint_coordinate_descent_gaps_are_valid(data_name, loss, fit_intercept, capsys):
    shapes = {"tall": (700, 40), "wide": (60, 900)}
    X, y = (
        make_topic_text(0, 500, 900, 5)
        if data_name == "text"
        else make_multiclass(0, *shapes[data_name], 5)
    )
    weights = np.random.default_rng(7).choice([0, 1, 3.0], len(y))
    dense = X.toarray() if data_name == "text" else X
    options = {"multi_class": "joint", "fit_intercept": fit_intercept, "sample_weight": weights}
    case = LossCase(dense, y, loss, **options)
    grid = {"alphas": [0.1, 0.01], "betas": [0, 1e-4], "keep_dual": True, "verbose": 2}
    path = svm_path(X, y, **grid, **case.options)
    primals, duals = case.compute_objectives(path)
    np.testing.assert_allclose(primals, path.objectives, rtol=1e-9)
    assert np.all(primals - duals <= path.gaps + 1e-10)
    assert "solver=joint_cd" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False, "loss": "squared_epsilon_insensitive"},
        {"standardize": True, "unpenalized": [2]},
        {"bounds": (0, 0.5)},
    ],
)
def test_gram_solver_scores_match_unscreened_search(storage, options, capsys):
    rng = np.random.default_rng(0)
    X = make_multiclass(0, 500, 30, density=0.2)[0]
    X[:, 1] += 100
    X[:, 7] = X[:, 0]
    y = X[:, :5] @ [1, -1, 1, 1, -1] + rng.standard_normal(500)
    grid = {"alphas": [0.1, 0], "betas": [0.1, 1e-3], "cv_tol": 1e-9, "verbose": 1}
    search = SparseSVRCV(**{"loss": "squared_error", **grid, **options})
    weights = rng.choice([0, 1, 3.0], 500)
    actual = search.fit(storage(X), y, weights).cv_results_["mean_test_score"]
    assert capsys.readouterr().err.count("solver=gram") >= 15
    exact = search.set_params(screening="none").fit(X, y, weights).cv_results_["mean_test_score"]
    np.testing.assert_allclose(actual, exact, atol=1e-5)


def test_long_joint_path_uses_warm_starts():
    X, y = make_multiclass(0, 600, 60, n_classes=3)
    grid = {"beta_ratios": [0.1], "alpha_ratios": np.geomspace(1, 0.01, 60)}
    options = {"multi_class": "joint", "gamma": 0.05, "tol": 1e-9, "fit_intercept": False, **grid}
    default, baseline = (svm_path(X, y, screening=mode, **options) for mode in ("auto", "none"))
    assert default.n_iter.sum() < 1.5 * baseline.n_iter.sum()
